"""Checking a saved result afresh, for a reviewer who does not trust whoever made it."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.core.result import Outcome
from epsball.core.source import Batch, Source
from epsball.core.table import changed
from epsball.engine.borrowing import borrowed
from epsball.engine.closing.block import as_array
from epsball.engine.closing.verify import measure, rejudge
from epsball.engine.opening import intake
from epsball.engine.opening.subject import Subject
from epsball.engine.opening.targets import Targets
from epsball.models.frames import reading


@dataclass
class Check:
    examples: int = 0  # that the result claims
    confirmed: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems


def recheck(saved: Outcome, model: Model, source: Source) -> Check:
    setup, check = saved.setup, Check()
    low, high = (np.array(end, float) for end in setup.bounds)
    bounds = (np.nan_to_num(low, nan=-np.inf), np.nan_to_num(high, nan=np.inf))
    access: Access | None = "labels" if setup.access == "labels" else None
    options = Options(setup.eps, setup.norm, access=access, low_accuracy="ignore", mask=saved.mask)
    if not setup.table:
        options = replace(options, bounds=bounds, grid=setup.grid)
    elif source.records is None:
        raise InputError("The result is of a table. Give the same table.")
    card = reading(model, source).card
    targets = Targets(saved.samples.target, Card(card.name), None) if setup.targeted else None
    faults: dict[str, list[int]] = {}
    start, subject = 0, None
    with borrowed(model, setup.seed + 1):  # a random model gets draws of its own
        for batch in intake.blocks(source):
            batch = batch if setup.labelled else replace(batch, y=None)
            subject = subject or Subject(model, card, options, batch, targets, True, source)
            rows = slice(start, start := start + len(batch.x))
            for text, wrong in check_block(saved, rows, subject, batch, check).items():
                faults.setdefault(text, []).extend(batch.rows[wrong].tolist())
    if start != saved.inputs:
        raise InputError(
            f"The result has {saved.inputs} inputs, and the data has {start} of them. Give the same data."
        )
    for text, found in faults.items():
        if found:
            listed = ", ".join(map(str, found[:10])) + (
                f" and {len(found) - 10} more" if len(found) > 10 else ""
            )
            check.problems.append(f"{text}: row{'s' * (len(found) > 1)} {listed}.")
    if saved.records is not None and source.records is not None:
        if saved.records.table.columns != source.records.table.columns:
            check.notes.append("This table's ranges or categories differ from those that the result records.")
        if changed(saved.records.cells, source.records.cells[saved.samples.row]).any():
            check.problems.append("The original rows that the result records differ from the table's.")
    if saved.provenance.model_hash not in (None, model.digest()):
        check.notes.append("This model's weights differ from those that the result records.")
    if subject is not None and subject.contact.random and not model.varied:
        check.notes.append("The model is random, so inputs near its boundary can come out either way.")
    if not saved.complete:
        check.notes.append("The result is marked as incomplete.")
    check.notes.append(
        "Examples can be checked. That the other inputs resist cannot: audit again to test that."
    )
    return check


def check_block(
    saved: Outcome, rows: slice, subject: Subject, batch: Batch, check: Check
) -> dict[str, np.ndarray]:
    """For each kind of false claim, which rows make it."""
    claims, examples = saved.samples, torch.from_numpy(np.array(saved.examples[rows]))
    if saved.sizes is not None and (saved.sizes[rows] == batch.x.shape[2:]).all():
        examples = examples[:, :, : batch.x.shape[2], : batch.x.shape[3]]
    if examples.shape != batch.x.shape:
        raise InputError(
            f"The result's examples have the shape {tuple(saved.examples.shape)}, and the data's rows "
            f"{tuple(batch.x.shape[1:])}. Give the data and preprocessing that the result was made with."
        )
    block, clean = subject.open(batch)
    mask = None if subject.masks is None else subject.masks.current
    size, allowed = map(
        as_array, measure(subject.threat.space, saved.setup.norm, saved.setup.eps, batch.x, examples, mask)
    )
    fooled, prediction = as_array(clean.fooled).copy(), as_array(clean.prediction).copy()
    judged = np.flatnonzero((size != 0) & allowed)
    verdict = rejudge(
        subject.judge,
        torch.from_numpy(judged).to(subject.model.device),
        examples[judged.tolist()],
        block.goal,
    )
    fooled[judged], prediction[judged] = as_array(verdict.fooled), as_array(verdict.prediction)

    claimed = claims.fooled[rows] & (claims.distance[rows] > 0)
    misstated = claims.fooled[rows] & ~np.isclose(claims.distance[rows], size, rtol=1e-4, atol=1e-7)
    check.examples += int(claimed.sum())
    check.confirmed += int((claimed & allowed & fooled & ~misstated).sum())
    label = as_array(block.goal.label)
    return {
        "The label differs from the data's": claims.label[rows] != label,
        "The clean input is not judged as claimed": saved.right[rows]
        != (as_array(clean.prediction) == label),
        "The example is outside the threat model": ~allowed,
        "The example does not fool the model": claims.fooled[rows] & allowed & ~fooled,
        "The distance is not the one claimed": misstated & allowed,
        "Counted as not broken, though the saved example breaks it": saved.unbroken[rows]
        & (prediction != label),
    }
