"""What a server says that it takes, and fitting rows to that."""

import math
from dataclasses import dataclass

import numpy as np

from epsball.core.errors import InputError, ModelError
from epsball.models.wording import some


@dataclass(frozen=True)
class Port:
    """One input or output of the served model."""

    name: str
    dtype: np.dtype | None  # None for text and the like
    shape: tuple[int, ...] | None = None  # usually with the batch first; -1 is any size


UNDECLARED = Port("input-0", np.dtype("float32"))


def number_type(name: str) -> np.dtype | None:
    """From the names that servers use, such as FP32, DT_UINT8, long and float64."""
    name = name.lower().removeprefix("dt_").replace("fp", "float")
    name = {"float": "float32", "integer": "int32", "long": "int64", "boolean": "bool"}.get(name, name)
    try:
        return np.dtype(name) if np.dtype(name).kind in "biuf" else None
    except TypeError:
        return None


@dataclass(frozen=True)
class Fit:
    """How rows of one shape become a request's tensors."""

    parts: tuple[tuple[Port, tuple[int, ...]], ...]  # each input, and the shape of its share of a row
    rows: int | None = None  # where a request must hold exactly so many
    batched: bool = True  # False for a model with no batch axis

    def tensors(self, x: np.ndarray) -> dict[str, np.ndarray]:
        return {port.name: _cast(part if self.batched else part[0], port) for port, part in self._split(x)}

    def check_whole(self, x: np.ndarray) -> None:
        """Rounding the search's points is part of the model. Rounding the user's data would be a mistake."""
        for port, part in self._split(x):
            whole = port.dtype is not None and port.dtype.kind != "f"
            if whole and not np.allclose(_cast(part, port), part, rtol=1e-6, atol=1e-3):
                raise InputError(
                    f"The server takes {port.dtype} for {port.name!r}, and the inputs, which run from "
                    f"{part.min():.4g} to {part.max():.4g}, are not whole numbers of that type. "
                    "For images from 0 to 255, use --scale 255 and no --mean or --std."
                )

    def _split(self, x: np.ndarray) -> list[tuple[Port, np.ndarray]]:
        ends = np.cumsum([math.prod(shape) for _, shape in self.parts])
        pieces = np.split(x.reshape(len(x), -1), ends[:-1], axis=1)
        return [
            (port, piece.reshape(len(x), *shape))
            for (port, shape), piece in zip(self.parts, pieces, strict=True)
        ]


def fit(inputs: list[Port], row: tuple[int, ...]) -> Fit:
    """A ModelError makes the engine try the image's other layouts, at no cost in queries."""
    inputs = inputs or [UNDECLARED]
    if others := [repr(port.name) for port in inputs if port.dtype is None]:
        raise InputError(
            f"The server's input {some(others)} is not made of numbers. Serve a model that takes them."
        )
    declared = inputs[0].shape
    rows = declared[0] if declared and declared[0] > 0 else None
    if len(inputs) > 1:  # columns, which share out a row in their order
        shapes = [(port.shape or ())[1:] for port in inputs]
        if all(-1 not in shape for shape in shapes) and sum(map(math.prod, shapes)) == math.prod(row):
            return Fit(tuple(zip(inputs, shapes, strict=True)), rows)
        raise ModelError(
            f"The server takes {len(inputs)} inputs ({some(port.name for port in inputs)}), and a row of "
            f"the data has the shape {row}. Give data with the server's columns, in that order."
        )
    if not declared:
        return Fit(((inputs[0], row),))
    if (shape := _reshaped(row, declared[1:])) is not None:
        return Fit(((inputs[0], shape),), rows)
    if (shape := _reshaped(row, declared)) is not None:
        return Fit(((inputs[0], shape),), 1, batched=False)
    raise ModelError(
        f"The server takes the shape {list(declared)}, and a row of the data has the shape {row}. "
        "Give data of the server's size and channels; for image files, use --resize and --crop."
    )


def _reshaped(row: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[int, ...] | None:
    """`wanted` with its free sizes filled in, if a row can take that shape without being scrambled."""
    if len(row) == len(wanted) and all(size in (-1, own) for size, own in zip(wanted, row, strict=True)):
        return row
    if -1 in wanted:
        return (math.prod(row),) if wanted == (-1,) else None
    have, want = ([size for size in shape if size != 1] for shape in (row, wanted))
    flat = min(len(have), len(want)) == 1
    return wanted if have == want or (flat and math.prod(have) == math.prod(want)) else None


def _cast(values: np.ndarray, port: Port) -> np.ndarray:
    assert port.dtype is not None
    if port.dtype.kind == "b":
        return values > 0.5
    if port.dtype.kind == "f":
        return values.astype(port.dtype)
    limits = np.iinfo(port.dtype)
    return values.astype(float).round().clip(limits.min, limits.max).astype(port.dtype)
