"""From the user's data and settings to blocks and a threat model, refusing what cannot be right."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core import norms
from epsball.core.errors import InputError
from epsball.core.options import Options
from epsball.core.source import Batch, Source, joined
from epsball.core.space import Layout, Space
from epsball.core.threat import Threat

BLOCK_VALUES = 2**24
BLOCK_ROWS = 10_000
MOST_GPU_VALUES = 2**28  # the host holds a block too
GPU_BYTES_A_VALUE = 400  # the audit keeps 14 floats of each, and the rest of the card is for the model


def rows_that_fit(like: Tensor, fewest: int = 8, device: torch.device | None = None) -> int:
    """How many rows such as these a block has memory for, where it is searched on `device`."""
    values = BLOCK_VALUES
    if device is not None and device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
        values = min(MOST_GPU_VALUES, memory // GPU_BYTES_A_VALUE)
    return max(fewest, values // max(1, math.prod(like.shape[1:])))


def blocks(source: Source, device: torch.device | None = None) -> Iterator[Batch]:
    """The data in blocks whose size follows from the rows' own, however it was batched before."""
    held: list[Batch] = []
    first, fewest = None, 1 if source.full_size else 8
    for batch in source.batches():
        if source.full_size and first is not None and batch.x.shape[1:] != first.shape[1:]:
            yield from [joined(held)] if held else []
            held, first = [], None
        first = batch.x[:0] if first is None else first
        if (batch.x.shape[1:], batch.x.dtype) != (first.shape[1:], first.dtype):
            raise InputError(
                f"Row {batch.rows[0]} is {tuple(batch.x.shape[1:])} of {batch.x.dtype}, and earlier rows are "
                f"{tuple(first.shape[1:])} of {first.dtype}. Bring all inputs to one shape and type."
            )
        size = min(BLOCK_ROWS, rows_that_fit(first, fewest, device))
        start = 0
        while start < len(batch.x):
            rows = slice(start, start + size - sum(len(part.x) for part in held))
            held.append(
                Batch(batch.x[rows].detach(), None if batch.y is None else batch.y[rows], batch.rows[rows])
            )
            start = rows.stop
            if start <= len(batch.x):
                yield joined(held)
                held = []
    if held:
        yield joined(held)
    elif first is None:
        raise InputError("The data has no rows.")


def space_for(rows: Tensor, bounds: Any, grid: bool | None, device: torch.device) -> Space:
    eight_bit = rows.dtype == torch.uint8
    if not (eight_bit or rows.is_floating_point()):
        raise InputError(
            f"The inputs are of type {rows.dtype}. Convert 8-bit images to uint8; convert anything else to "
            "floats, and give their range as bounds=(low, high)."
        )
    if rows.ndim < 2 or not rows[0].numel():
        raise InputError(
            f"The inputs have the shape {tuple(rows.shape)}. They need a row of values per input."
        )
    layout = Layout.of(tuple(rows.shape[1:]))
    low, high = (end.to(device) for end in bound_rows(bounds, rows, layout))
    if eight_bit and not (bool((low == 0).all()) and bool((high == 1).all())):
        raise InputError(
            "8-bit inputs are always on the 0 to 1 scale, so leave out bounds. "
            "If the model wants 0 to 255, use --scale 255 (in Python, load_model(..., scale=255))."
        )
    grid = eight_bit if grid is None else grid
    if grid and not (low.numel() == high.numel() == 1 and bool((high - low).isfinite())):
        raise InputError(
            "The 8-bit grid needs one finite range for all values. Leave out grid, or change bounds."
        )
    if not bool((high - low).isfinite().all()):  # attacks need a finite box; this one is never reached
        far = 1000 * (float(rows.nan_to_num(0, 0, 0).abs().max()) or 1.0)
        low, high = low.nan_to_num(neginf=-far), high.nan_to_num(posinf=far)
    return Space(tuple(layout.to_space(rows[:1]).shape[1:]), layout, rows.dtype, low, high, grid)


def bound_rows(bounds: Any, rows: Tensor, layout: Layout) -> list[Tensor]:
    """Low and high, each as [1, 1] or [1, values]."""
    try:
        low, high = (0.0, 1.0) if bounds is None else bounds
        ends = [
            torch.as_tensor(default if end is None else end, dtype=torch.float32).cpu()
            for end, default in ((low, -math.inf), (high, math.inf))
        ]
        ends = [end if end.numel() == 1 else layout.to_space(end.expand(1, *rows.shape[1:])) for end in ends]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"bounds must be (low, high): numbers, or arrays that broadcast to a row's shape "
            f"{tuple(rows.shape[1:])}."
        ) from error
    ends = [end.reshape(1, -1) for end in ends]
    if not (bool((ends[0] <= ends[1]).all()) and bool((ends[0] < ends[1]).any())):
        raise InputError("The lower bound must lie below the upper one: bounds=(low, high).")
    return ends


def stated_bounds(bounds: Any) -> list[Any]:
    """The bounds as plain JSON, with None for a side that has none."""
    ends = [
        np.array(end.tolist() if hasattr(end, "tolist") else end, float)
        for end in ((0, 1) if bounds is None else bounds)
    ]
    return [np.where(np.isfinite(end), end.astype(object), np.array(None)).tolist() for end in ends]


def threat_for(space: Space, options: Options) -> Threat:
    if options.norm == "l0-pixels" and not space.is_image:
        raise InputError(f"l0-pixels needs images, and these rows have the shape {space.shape}. Use l0.")
    threat = Threat(space, norms.named(options.norm, space.shape[0]), options.eps)
    if (eps := options.eps) is None:
        return threat
    counts = options.norm.startswith("l0")
    widest = float(threat.norm.size((space.high - space.low).expand(1, space.values)))
    if eps >= widest:
        meant = f" For {eps:g} levels of 255, write {eps:g}/255." if space.span == 1 and not counts else ""
        raise InputError(
            f"eps={eps:g} would let any input become any other: under {options.norm} the whole range is "
            f"{widest:.4g} across.{meant or ' Choose a smaller radius.'}"
        )
    if counts and eps < 1:
        raise InputError(
            f"Under L0, eps counts the values that may change, and {eps:g} allows none. Use 1 or more."
        )
    if not counts and threat.radius < space.level * (1 - 1e-6):
        raise InputError(
            f"eps={eps:g} allows no change to 8-bit data, whose levels are {space.level:.6f} apart. "
            "Use at least one level (1/255), or search between the levels with --no-grid (grid=False)."
        )
    return threat


def encoded(space: Space, batch: Batch) -> Tensor:
    """The rows as points of the space."""
    x = space.encode(batch.x)
    if batch.x.dtype == torch.uint8:
        return x
    least, most = (float(end) for end in x.aminmax())
    if not math.isfinite(least + most):
        row = batch.rows[int((~x.isfinite()).any(1).nonzero()[0])]
        raise InputError(f"Row {row} holds a NaN or an infinity. Fill in or remove such values.")
    if least < float(space.low.max()) or most > float(space.high.min()):
        clamped = x.clamp(space.low, space.high)
        if float((x - clamped).abs().max()) > 1e-6 * space.span:
            raise InputError(
                f"The inputs run from {least:.4g} to {most:.4g}, outside the bounds "
                f"{float(space.low.min()):g} to {float(space.high.max()):g}. "
                "If they are normalised images, give the raw ones and move the "
                "normalisation to --mean and --std. If they are a table, give a data frame. "
                "Otherwise give their range: bounds=(low, high)."
            )
        x = clamped
    if space.grid and float((space.snap(x) - x).abs().max()) > 0.01 * space.level:
        raise InputError("These inputs are not on the 256-level grid. Leave out grid, or round them first.")
    return x
