"""An array inside a file that may be compressed, read a batch at a time."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.source import Batch, Source
from epsball.data.arrays import as_tensor, check_rows, not_resized, rows_per_batch
from epsball.data.labels import class_numbers
from epsball.data.selection import Selection
from epsball.data.streams import keep_rows
from epsball.models.wording import explaining

MOST_AT_ONCE = 2**30  # bytes
MOST_EXPANSION = 500  # real data compresses a few times; a run of zeros, a thousand times


def reading(name: object) -> AbstractContextManager[None]:
    """Turn the faults of a damaged file into a message."""
    faults = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
    return explaining(f"Cannot read {name}", "Copy or save it again.", *faults)


@dataclass(frozen=True)
class Stored:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], AbstractContextManager[Any]]  # a binary file, at the first value
    packed_bytes: int
    order: Literal["C", "F"] = "C"

    def __post_init__(self) -> None:
        if self.dtype.hasobject:
            raise InputError(
                f"{self.name} holds pickled Python objects, and unpickling can run code. "
                "Save it as an array of numbers or text."
            )
        if self._bytes(self.shape) > max(MOST_AT_ONCE, MOST_EXPANSION * self.packed_bytes):
            raise InputError(
                f"{self.name} claims {self._bytes(self.shape) / 2**30:,.1f} GiB from {self.packed_bytes:,} "
                "bytes on disk. If that is right, save it uncompressed, with np.save."
            )

    def _bytes(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * self.dtype.itemsize

    def _read(self, file: Any, shape: tuple[int, ...]) -> np.ndarray:
        if self._bytes(shape) > MOST_AT_ONCE:
            raise InputError(
                f"{self.name} has shape {self.shape}, and cannot be read in pieces of under 1 GiB. "
                "Save it with np.save, with one row per input."
            )
        content = bytearray(file.read(self._bytes(shape)))
        if len(content) < self._bytes(shape):
            raise InputError(
                f"{self.name} ends before its shape, {self.shape}, is full. Copy or save it again."
            )
        return np.frombuffer(content, self.dtype).reshape(shape, order=self.order)

    def whole(self) -> np.ndarray:
        with reading(self.name), self.open() as file:
            return self._read(file, self.shape)

    def pieces(self, end: int) -> Iterator[np.ndarray]:
        """The rows before `end`, at least."""
        if self.order == "F":  # each row is spread over the whole file
            yield self.whole()
            return
        step = rows_per_batch(self._bytes(self.shape[1:]))
        with reading(self.name), self.open() as file:
            for start in range(0, end, step):
                yield self._read(file, (min(step, end - start), *self.shape[1:]))


def open_stored(x: Stored, y: Any, card: Card, selection: Selection, name: str) -> Source:
    check_rows(x.shape, x.dtype)
    labels = class_numbers(y, x.shape[0], card)
    chosen = selection.pick(x.shape[0], labels, card)

    def every_row() -> Iterator[Batch]:
        end = 0
        for piece in x.pieces(int(chosen.max()) + 1):
            start, end = end, end + len(piece)
            yield Batch(
                as_tensor(piece), None if labels is None else labels[start:end], np.arange(start, end)
            )

    findings = not_resized(x.shape, card)
    return Source(name, lambda: keep_rows(every_row(), chosen), len(chosen), True, findings=findings)
