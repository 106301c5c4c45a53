"""Gathers each block's verified rows, keeping large results on disk rather than in memory."""

import tempfile
from dataclasses import fields
from typing import IO

import numpy as np
import xxhash

from epsball.core.result import Samples
from epsball.core.source import Batch
from epsball.engine.closing.block import Closed, as_array

IN_MEMORY = 2**28  # bytes of examples
GALLERY = 24


class Collector:
    def __init__(self) -> None:
        self.count = self.broken = 0
        self.parts: list[Samples] = []
        self.traces: list[np.ndarray] = []
        self.originals: dict[int, np.ndarray] = {}
        self._held: list[np.ndarray] = []
        self._shapes: list[tuple[int, ...]] = []  # of each block
        self._file: IO[bytes] | None = None
        self._inputs, self._labels = xxhash.xxh3_128(), xxhash.xxh3_128()

    def add(self, batch: Batch, closed: Closed) -> None:
        examples, samples, trace = closed
        self.dtype = examples.dtype
        self.broken += int((samples.fooled & (samples.distance > 0)).sum())
        rows = as_array(batch.x)
        self._inputs.update(np.ascontiguousarray(rows).data)
        if batch.y is not None:
            self._labels.update(np.ascontiguousarray(as_array(batch.y)).data)
        self._choose_for_gallery(rows, samples)
        trace[:, 0] += self.count
        self.traces.append(trace)
        self.parts.append(samples)
        self.count += len(rows)
        self._held.append(np.ascontiguousarray(as_array(examples)))
        self._shapes.append(tuple(examples.shape))
        self._like = self._held[-1][:0].copy()
        if self._file is None and sum(part.nbytes for part in self._held) > IN_MEMORY and len(self._held) > 1:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (the memory map outlives this call)
        while self._file is not None and self._held:
            self._file.write(self._held.pop(0).data)

    def _choose_for_gallery(self, rows: np.ndarray, samples: Samples) -> None:
        """Changed inputs: those that fool first, and one of each class before a second."""
        changed = np.flatnonzero((samples.distance > 0) & np.isfinite(samples.distance))
        repeated = np.ones(len(changed), bool)
        repeated[np.unique(samples.label[changed], return_index=True)[1]] = False
        for row in changed[np.lexsort((repeated, ~samples.fooled[changed]))][: GALLERY - len(self.originals)]:
            self.originals[self.count + int(row)] = rows[row].copy()

    def sizes(self) -> np.ndarray | None:
        """Each image's height and width, if they differ."""
        if len({shape[1:] for shape in self._shapes}) == 1:
            return None
        return np.array([shape[2:] for shape in self._shapes for _ in range(shape[0])])

    def examples(self) -> np.ndarray:
        """Images of several sizes are padded with black, below and to the right."""
        values, sizes = self._values(), self.sizes()
        if sizes is None:
            return values.reshape(self.count, *self._like.shape[1:])
        channels, start = self._like.shape[1], 0
        with tempfile.TemporaryFile() as file:
            padded = np.memmap(file, values.dtype, "w+", shape=(self.count, channels, *sizes.max(0)))
        for row, (height, width) in zip(padded, sizes, strict=True):
            image = values[start : (start := start + channels * height * width)]
            row[:, :height, :width] = image.reshape(channels, height, width)
        return padded

    def _values(self) -> np.ndarray:
        if self._file is None:
            return self._held[0].ravel() if len(self._held) == 1 else np.concatenate(self._held, None)
        with self._file:
            self._file.flush()
            return np.memmap(self._file, self._like.dtype, "r+")

    def samples(self) -> Samples:
        return Samples(
            *(np.concatenate([getattr(part, each.name) for part in self.parts]) for each in fields(Samples))
        )

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(self._inputs.digest() + self._labels.digest())
