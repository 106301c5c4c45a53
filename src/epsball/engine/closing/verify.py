"""The last word on every example. It works on the user's own rows, and shares no code with the search."""

import math

import torch
from torch import Tensor

from epsball.core.goal import Goal
from epsball.core.space import Space
from epsball.core.table_space import TableSpace
from epsball.engine.closing.verify_records import measure_records
from epsball.engine.judge import Judge, Verdict
from epsball.engine.tables import TableMeter

ORDERS = {"linf": math.inf, "l2": 2.0, "l1": 1.0, "l0": 0.0, "l0-pixels": 0.0}


def measure(
    space: Space,
    norm: str,
    eps: float | None,
    originals: Tensor,
    examples: Tensor,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Each example's distance, and whether it is within the radius, the bounds, the grid and its mask."""
    if isinstance(space, TableSpace):
        return measure_records(space.table, ORDERS[norm], eps, originals.cpu(), examples.cpu())
    if mask is not None:
        distance, allowed = measure(space, norm, eps, originals, examples)
        scaled = originals if originals.dtype == examples.dtype else originals / 255
        strays = torch.where(mask.to(examples.device), scaled.to(examples.device), examples)
        return distance, allowed & (measure(space, "linf", None, originals, strays)[0] <= 1e-6 * space.span)
    on_gpu = space.low.is_cuda  # other devices may lack doubles
    low, high = (end.double() if on_gpu else end.cpu().double() for end in (space.low, space.high))
    slack = 1.2e-7 * space.largest  # float32's rounding of a value

    def exact(rows: Tensor) -> Tensor:
        values = space.layout.to_space(rows.to(low.device)).flatten(1).double()
        if rows.dtype != torch.uint8:
            return values
        return values / 255 if examples.dtype == torch.uint8 else (values / 255).float().double()

    distances, permits = [], []
    rows = max(
        1, 2 ** (23 if on_gpu else 17) // space.values
    )  # in pieces, since doubles of a whole block would be large
    for before, after in zip(
        map(exact, originals.split(rows)), map(exact, examples.split(rows)), strict=True
    ):
        # An input's own rounding error beyond the bounds is clamped away, and that is no change.
        change = after.clamp(low, high) - before.clamp(low, high)
        if norm == "l0-pixels":
            change = change.unflatten(1, (space.shape[0], -1)).abs().amax(1)
        distance = (
            change.abs().amax(1) if norm == "linf" else torch.linalg.vector_norm(change, ORDERS[norm], dim=1)
        )
        outside = torch.maximum(low - after, after - high).amax(1)
        allowed = outside <= torch.maximum(low - before, before - high).amax(1).clamp_min(slack)
        if eps is not None:
            allowed &= distance <= eps * (1 + 5e-6) + min(slack, 2e-3 * eps)
        if space.grid and examples.dtype != torch.uint8:
            levels = (after - low) * 255 / (high - low)
            allowed &= (levels - levels.round()).abs().amax(1) < 0.02
        distances.append(distance)
        permits.append(allowed)
    return torch.cat(distances).cpu(), torch.cat(permits).cpu()


def rejudge(judge: Judge, inputs: Tensor, examples: Tensor, goal: Goal) -> Verdict:
    """A fresh verdict on the very rows that the user gets."""
    if not len(inputs):
        return judge.of(torch.zeros(0, judge.meter.reader.classes, device=inputs.device), goal[inputs])
    if isinstance(judge.meter, TableMeter):
        with judge.meter.showing(inputs, examples) as x:
            return judge(inputs, x, goal[inputs])
    return judge(inputs, judge.meter.space.encode(examples), goal[inputs])
