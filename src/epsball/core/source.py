"""What the engine needs of data, wherever it lies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.result import Finding
from epsball.core.table import Records


@dataclass(frozen=True)
class Batch:
    x: Tensor  # in the user's own type and layout; image files are uint8, channels first
    y: Tensor | None  # int64 class numbers
    rows: np.ndarray  # each row's number in the whole data, before any selection

    def __getitem__(self, rows: slice) -> Batch:
        return Batch(self.x[rows], None if self.y is None else self.y[rows], self.rows[rows])


def joined(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    if len({part.x.shape[1:] for part in parts}) > 1:
        raise InputError("This job needs inputs of one size. Leave out --full-size.")
    labels = [part.y for part in parts if part.y is not None]
    rows = np.concatenate([part.rows for part in parts])
    return Batch(torch.cat([part.x for part in parts]), torch.cat(labels) if labels else None, rows)


@dataclass(frozen=True)
class Source:
    name: str
    batches: Callable[[], Iterator[Batch]]  # of any length that fits in memory
    size: int | None  # None where only reading it all would tell
    as_numpy: bool  # whether results come back as arrays rather than tensors
    files: tuple[str, ...] | None = None  # each row's file name, by its number in the whole data
    classes: tuple[str, ...] | None = None  # from folder names, where the model has none
    findings: list[Finding] = field(default_factory=list)  # may grow while batches are read
    full_size: bool = False  # image files as they are stored, whose size may change from batch to batch
    records: Records | None = None  # for a table: all of it, whichever rows were chosen
    donors: Batch | None = None  # rows of the whole table, for searches to start from
    only: int | None = None  # the one class that was chosen
    part: Callable[[slice], Iterator[Batch]] | None = None  # some of the chosen rows, where reading is dear

    def described(self) -> Source:
        """All that is known about the data, without the means to read it."""
        return replace(self, batches=lambda: iter(()), part=None)
