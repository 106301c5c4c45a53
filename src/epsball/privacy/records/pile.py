"""Several sets of records, read into one pile with one coding of columns and classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.core.result import Finding
from epsball.core.source import Batch, Source, joined
from epsball.core.table import Table
from epsball.data import open_data
from epsball.data.selection import Selection
from epsball.engine.opening.intake import blocks
from epsball.models.estimators import Estimator
from epsball.models.wording import some

Container = Literal["tensor", "array", "frame", "stored"]
MEMBERS, OTHERS, POPULATION = "members", "non-members", "population"


@dataclass
class Pile:
    x: Tensor  # in the user's own type and layout; a table's cells
    y: Tensor  # -1 where there is no label
    rows: np.ndarray  # each record's number in its own data
    parts: dict[str, slice]  # where each set lies
    origins: dict[str, str]  # each set's file, or what kind of thing it was
    table: Table | None = None
    container: Container = "stored"
    classes: tuple[str, ...] | None = None
    findings: list[Finding] = field(default_factory=list)

    def places(self, *names: str) -> np.ndarray:
        every = np.arange(len(self.y))
        return np.concatenate([every[self.parts.get(name, slice(0))] for name in names])


def open_sets(
    sets: Mapping[str, Any],
    card: Card,
    model: Model | None,
    *,
    label: Any = None,
    constraints: Any = None,
    limit: int | None = None,
    seed: int = 0,
) -> Pile:
    """Each set is `(x, y)`, or anything that carries its labels. `limit` takes a sample of each."""
    pairs = {name: as_pair(given) for name, given in sets.items() if given is not None}
    first = next(iter(pairs.values()))[0]
    if constraints is None and isinstance(model, Estimator) and is_grid(first):
        constraints = {}
    reading = {"model": model, "label": label, "constraints": constraints, "seed": seed}
    sources: dict[str, Source] = {}
    for name, (x, y) in pairs.items():
        try:
            sources[name] = source = open_data(x, y, card=card, limit=limit, **reading)
        except InputError as error:
            raise InputError(f"In the {name}: {error}") from error
        if source.records is None and not card.classes:  # a class folder that one set lacks must not renumber
            card = replace(card, classes=source.classes)
    if len({source.records is None for source in sources.values()}) > 1:
        raise InputError(f"Only some of the {' and '.join(sources)} are tables. Give all in the same form.")

    table, classes, findings = None, card.classes, []
    if source.records is None:
        batches = {name: joined(list(blocks(each))) for name, each in sources.items()}
        findings = [finding for each in sources.values() for finding in each.findings]
        check_alike(batches)
    else:
        whole, batches = one_table(sources, pairs, card, reading, Selection(limit, None, seed))
        assert whole.records is not None
        table, classes, findings = whole.records.table, whole.classes or classes, whole.findings

    ends = np.cumsum([len(batch.x) for batch in batches.values()]).tolist()
    labels = [torch.full((len(each.x),), -1) if each.y is None else each.y.cpu() for each in batches.values()]
    return Pile(
        torch.cat([batch.x.cpu() for batch in batches.values()]),
        torch.cat(labels),
        np.concatenate([batch.rows for batch in batches.values()]),
        {name: slice(start, end) for name, start, end in zip(batches, [0, *ends], ends, strict=False)},
        {name: each.name for name, each in sources.items()},
        table,
        container_of(first),
        classes,
        list(dict.fromkeys(findings)),
    )


def as_pair(given: Any) -> tuple[Any, Any]:
    """A list of two is a pair only if its second part is a column of labels."""
    two = isinstance(given, tuple | list) and len(given) == 2
    if two and (isinstance(given, tuple) or getattr(given[1], "ndim", 0) == 1):
        return given[0], given[1]
    return given, None


def is_grid(x: Any) -> bool:
    """Whether an estimator's array is a table, as opposed to 8-bit images."""
    return isinstance(x, np.ndarray) and x.ndim == 2 and not (x.dtype == np.uint8 and x.max(initial=0) > 1)


def container_of(x: Any) -> Container:
    kinds: dict[Container, type] = {"tensor": Tensor, "array": np.ndarray, "frame": pd.DataFrame}
    return next((name for name, kind in kinds.items() if isinstance(x, kind)), "stored")


def check_alike(batches: dict[str, Batch]) -> None:
    (first, model), *_ = batches.items()
    for name, batch in batches.items():
        x = batch.x
        if x.ndim < 2:
            raise InputError(f"The {name} have the shape {tuple(x.shape)}. Give a row of values per record.")
        if x.shape[1:] != model.x.shape[1:] or (x.dtype == torch.uint8) != (model.x.dtype == torch.uint8):
            raise InputError(
                f"The {name} are {tuple(x.shape[1:])} of {x.dtype}, and the {first} are "
                f"{tuple(model.x.shape[1:])} of {model.x.dtype}. Bring them to one shape and type."
            )
        if x.is_floating_point() and len(broken := (~x.isfinite()).flatten(1).any(1).nonzero()):
            row = batch.rows[int(broken[0])]
            raise InputError(f"Row {row} of the {name} holds a NaN or an infinity. Fill it in or remove it.")
        if batch.y is not None and int(batch.y.min()) < 0:
            raise InputError(f"The {name} have the label {int(batch.y.min())}. Number the classes from 0.")


def one_table(
    sources: dict[str, Source],
    pairs: dict[str, tuple[Any, Any]],
    card: Card,
    reading: dict[str, Any],
    selection: Selection,
) -> tuple[Source, dict[str, Batch]]:
    """The tables opened again as one, since categories and classes are numbered as a table is read."""
    frames, labels, names = [], {}, None
    for name, source in sources.items():
        assert source.records is not None
        frame, table, given = source.records.frame, source.records.table, pairs[name][1]
        own = [column.name for column in table.columns]
        names = names or own
        if differing := set(own) ^ set(names):
            raise InputError(
                f"The {name} and the {next(iter(sources))} differ in the columns "
                f"{some(sorted(differing, key=str))}. "
                "Give every table the same columns."
            )
        frames.append(frame.drop(columns=[] if table.label is None else [table.label]))
        if table.label is not None:
            labels[name] = frame[table.label].to_numpy()
        elif isinstance(given, str | Path):
            labels[name] = np.asarray(next(source.batches()).y)
        elif given is not None:
            labels[name] = np.asarray(given.cpu() if isinstance(given, Tensor) else given)

    sizes = dict(zip(sources, map(len, frames), strict=True))
    # A set without labels borrows one, which is dropped again below.
    spare = next(iter(labels.values()), np.zeros(1, int))[:1]
    y = np.concatenate([labels.get(name, spare.repeat(size, 0)) for name, size in sizes.items()])
    both = pd.concat(frames, ignore_index=True, join="inner")
    reading = reading | {"label": None}
    whole = open_data(both, y if labels else None, card=card, **reading)
    (every,), batches, start = whole.batches(), {}, 0
    for name, size in sizes.items():
        rows = selection.pick(size)
        known = every.y[start + rows] if name in labels and every.y is not None else None
        batches[name], start = Batch(every.x[start + rows], known, rows), start + size
    return whole, batches
