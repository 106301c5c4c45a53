"""Tensors and arrays, in memory or mapped from a file."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.core.source import Batch, Source
from epsball.data.images import model_size
from epsball.data.labels import class_numbers
from epsball.data.selection import Selection
from epsball.models.wording import cause

BATCH_BYTES = 64 * 2**20


def rows_per_batch(row_bytes: int) -> int:
    return max(1, BATCH_BYTES // max(1, row_bytes))


def open_array(x: Tensor | np.ndarray, y: Any, card: Card, selection: Selection, name: str = "") -> Source:
    check_rows(tuple(x.shape), x.dtype)
    labels = class_numbers(y, len(x), card)
    chosen = selection.pick(len(x), labels, card)

    def batches() -> Iterator[Batch]:
        if isinstance(x, Tensor) and selection.everything:
            yield Batch(x.detach() if x.requires_grad else x, labels, chosen)
            return
        step = rows_per_batch(x.itemsize * math.prod(x.shape[1:]))
        for start in range(0, len(chosen), step):
            rows = chosen[start : start + step]
            index: Any = slice(start, start + step) if selection.everything else rows
            yield Batch(as_tensor(x[index]), None if labels is None else labels[index], rows)

    is_array = isinstance(x, np.ndarray)
    name = name or ("an array" if is_array else "a tensor")
    return Source(name, batches, len(chosen), is_array, findings=not_resized(tuple(x.shape), card))


def check_rows(shape: tuple[int, ...], dtype: np.dtype | torch.dtype) -> None:
    real = (
        dtype.kind in "biuf" and dtype.itemsize <= 8 if isinstance(dtype, np.dtype) else not dtype.is_complex
    )
    if not real:
        raise InputError(f"The inputs have type {dtype}. Convert them to real numbers, such as float32.")
    if not shape or 0 in shape[1:]:
        raise InputError(f"The inputs have shape {shape}. Give one row per input, with values in each.")


def not_resized(shape: tuple[int, ...], card: Card) -> list[Finding]:
    """A note for arrays that the model's resize and crop would have changed, had they been files."""
    size = model_size(card.preprocessing)
    if size is None or len(shape) < 3 or size in (shape[-2:], shape[1:3]):
        return []
    text = (
        f"The inputs have shape {shape[1:]} and were used as they are, though the model's size is "
        f"{size[0]}x{size[1]}. Only image files and PIL images are resized and cropped."
    )
    return [Finding("not-resized", text, warning=True)]


def as_tensor(x: Tensor | np.ndarray) -> Tensor:
    """Shares the memory where torch can: it takes no read-only, reversed or byte-swapped array."""
    if isinstance(x, Tensor):
        return x.detach()
    if not (x.flags.writeable and x.flags.c_contiguous and x.dtype.isnative) or min(x.strides) < 0:
        x = np.array(x, dtype=x.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(x)


def stacked(rows: Any) -> Tensor | np.ndarray:
    """A list of rows, or anything that NumPy can read, as one tensor or array."""
    try:
        if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Tensor):
            return torch.stack(list(rows))
        array = np.asarray(rows)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The inputs do not stack ({cause(error)}). Give them all one shape.") from error
    # Python's floats have no width of their own to keep.
    typeless = isinstance(rows, list | tuple) and not (rows and hasattr(rows[0], "dtype"))
    return array.astype(np.float32) if typeless and array.dtype == np.float64 else array
