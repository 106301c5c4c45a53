"""What the engine needs of data, wherever it lies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from epsball.core.result import Finding


@dataclass(frozen=True)
class Batch:
    x: Tensor  # in the user's own type and layout; image files are uint8, channels first
    y: Tensor | None  # int64 class numbers
    rows: np.ndarray  # each row's number in the whole data, before any selection


@dataclass(frozen=True)
class Source:
    name: str
    batches: Callable[[], Iterator[Batch]]  # of any length that fits in memory
    size: int | None  # None where only reading it all would tell
    as_numpy: bool  # whether results come back as arrays rather than tensors
    files: tuple[str, ...] | None = None  # each row's file name, by its number in the whole data
    classes: tuple[str, ...] | None = None  # from folder names, where the model has none
    findings: list[Finding] = field(default_factory=list)  # may grow while batches are read
