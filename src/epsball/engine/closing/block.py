"""Closing a block: the ledger's examples become the user's rows, and only verified ones are kept."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epsball.core.result import Samples
from epsball.core.source import Batch
from epsball.engine.closing.verify import measure, rejudge
from epsball.engine.judge import Verdict
from epsball.engine.opening.subject import Subject
from epsball.engine.searching.ledger import Ledger
from epsball.engine.tables import TableMeter


class Closed(NamedTuple):
    examples: Tensor
    samples: Samples
    trace: np.ndarray


def as_array(values: Tensor) -> np.ndarray:
    return (values.float() if values.dtype == torch.bfloat16 else values).cpu().numpy()


def close(subject: Subject, batch: Batch, ledger: Ledger, clean: Verdict, answering: bool = True) -> Closed:
    """If the model is no longer `answering`, its earlier verdict on each example stands."""
    space, goal, options = subject.threat.space, ledger.block.goal, subject.options
    untouched = batch.x.float() / 255 if batch.x.dtype == torch.uint8 and not space.grid else batch.x
    examples = untouched.clone(memory_format=torch.contiguous_format)
    found = ledger.distance.isfinite().nonzero()[:, 0]
    originals = batch.x[found.to(examples.device)]
    if isinstance(subject.meter, TableMeter):
        rows = subject.meter.anchor.records(found, ledger.x[found]).to(examples.device)
    else:
        rows = space.decode(ledger.x[found], originals)

    mask = None if subject.masks is None else subject.masks.current[found.cpu()]
    size, allowed = measure(space, options.norm, options.eps, originals, rows, mask)
    if not bool(allowed.all()):
        subject.note(
            "rejected", "Some examples lay outside the threat model, and were thrown out.", warning=True
        )
        found, rows, size = found[allowed], rows[allowed], size[allowed]
    verdict = rejudge(subject.judge, found, rows, goal) if answering else ledger.recalled(found)
    kept = (verdict.fooled | (ledger.stop == "strongest")).cpu()
    if not bool(kept.all()) and subject.judge.draws == 1:
        text = "Some examples fooled the model once but not at the final check, and were thrown out."
        subject.note("unsteady", text, warning=True)
    if subject.judge.precision > subject.judge.floor and bool((verdict.fooled & ~verdict.firm).any()):
        subject.note(
            "close-calls",
            "Some examples fool the model in float32 by so little that a GPU's TF32 may hide it. Check them "
            "with `epsball verify`, on a CPU, or with TF32 off.",
        )
    found, rows, size, verdict = (
        found[kept],
        rows[kept],
        size[kept],
        Verdict(*(field[kept] for field in verdict)),
    )
    examples[found.to(examples.device)] = rows

    changed = as_array(found)
    before = [as_array(clean.prediction), as_array(clean.fooled), *top_classes(clean, subject)]
    prediction, fooled, top, probability = after = [each.copy() for each in before]
    for whole, part in zip(
        after,
        [as_array(verdict.prediction), as_array(verdict.fooled), *top_classes(verdict, subject)],
        strict=True,
    ):
        whole[changed] = part
    distance = np.where(before[1], 0.0, np.inf)
    distance[changed] = size.numpy()

    spent, found_at = as_array(subject.meter.spent), as_array(ledger.found_at)
    found_at = np.where(before[1], 1, np.where(fooled, np.where(found_at < 0, spent, found_at), -1))
    trace = as_array(torch.cat(ledger.trace)) if ledger.trace else np.zeros((0, 3))
    trace = trace[fooled[trace[:, 0].astype(int)]]
    places = trace[:, 0].astype(int)
    trace[:, 2] = np.maximum(trace[:, 2], distance[places])  # never better than what was verified
    np.minimum.at(found_at, places, trace[:, 1].astype(int))

    target = np.full(len(fooled), -1) if goal.aim is None else as_array(goal.aim)
    label = as_array(goal.label)
    samples = Samples(
        batch.rows, label, target, before[0], prediction, fooled, distance, spent, found_at,
        before[2], before[3], top, probability,
    )  # fmt: skip
    return Closed(examples, samples, trace)


def top_classes(verdict: Verdict, subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """Up to three classes a row and their probabilities, which are NaN where no scores were seen."""
    count = 1 if subject.access == "labels" else min(3, verdict.logits.shape[1])
    probabilities, classes = verdict.logits.softmax(1).topk(count)
    if (threshold := subject.card.threshold) and verdict.logits.shape[1] == 2:
        # The logits were shifted to put the threshold at a tie. People want the model's own probabilities.
        shift = verdict.logits.new_tensor([1 - threshold, threshold]).log()
        probabilities = (verdict.logits + shift).softmax(1).gather(1, classes)
    unknown = probabilities.isnan() | (subject.access == "labels")
    classes[:, 0] = torch.where(unknown[:, 0], verdict.prediction, classes[:, 0])
    classes[:, 1:].masked_fill_(unknown[:, 1:], -1)
    return as_array(classes), as_array(probabilities.masked_fill_(unknown, torch.nan))
