"""The float space of a table, and the way from its points to valid records.

A number that may change is one value of the space, in units of its column's typical range. A category or
one-hot group is a *choice*, with a value for each option: a row's own option stays at 1, and another is taken
by raising it from 0 to 1. So a new category is a distance of 1 under every norm, and counts once under L0.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.ball import Ball
from epsball.core.space import Layout, Space
from epsball.core.table import Column, Table

DIGITS = 6  # that a changed number keeps, below the leading digit of its column's unit
FURTHEST = 4.0  # units from the middle; an outlier sits here, where float32 can still hold a small change
MOST_REACH = 100.0  # units; attacks need a finite box, even where a column has no bound


class Choice(NamedTuple):
    values: slice  # of the space
    columns: list[int]
    options: Tensor  # [options, columns], as cells


@dataclass(frozen=True)
class TableSpace(Space):
    """`low` and `high` only give the scale. Each row has bounds of its own, from an `Anchor`."""

    table: Table
    numbers: list[int]  # the columns of the space's first values
    choices: list[Choice]
    sizes: Tensor

    @classmethod
    def of(cls, table: Table, device: torch.device) -> TableSpace:
        columns, grouped = table.columns, {at for group in table.one_hot for at in group.columns}
        movable = [at for at, each in enumerate(columns) if each.rule != "fixed" and at not in grouped]
        numbers = [at for at in movable if columns[at].categories is None]
        sets = [
            ([at], torch.arange(len(kinds))[:, None]) for at in movable if (kinds := columns[at].categories)
        ]
        sets += [
            (group.columns, torch.eye(len(group.columns) + group.optional, len(group.columns)))
            for group in table.one_hot
            if any(columns[at].rule != "fixed" for at in group.columns)
        ]
        choices, steps = [], [columns[at].whole / columns[at].unit for at in numbers]
        for members, options in sets:
            values = slice(len(steps), len(steps) + len(options))
            choices.append(Choice(values, members, options.to(device, torch.float64)))
            steps += [1.0] * len(options)
        zero, sizes = torch.zeros(1, 1, device=device), torch.tensor(steps, device=device).float()
        return cls(
            (len(steps),), Layout.AS_IS, torch.float64, zero, zero + 1, False, table, numbers, choices, sizes
        )

    @property
    def steps(self) -> Tensor:
        return self.sizes

    @property
    def coarse(self) -> bool:
        return True

    def encode(self, rows: Tensor) -> Tensor:
        cells, columns = rows.to(self.low.device), [self.table.columns[at] for at in self.numbers]
        middle, unit = cells.new_tensor([[c.middle for c in columns], [c.unit for c in columns]])
        parts = [((cells[:, self.numbers] - middle) / unit).nan_to_num(0).clamp(-FURTHEST, FURTHEST)]
        parts += [(cells[:, None, each.columns] == each.options).all(2) for each in self.choices]
        return torch.cat([part.float() for part in parts], 1)

    @property
    def largest(self) -> float:
        return 2 * FURTHEST

    def nearest(self, ball: Ball, x: Tensor) -> Tensor:
        """The point of the record that `x` stands for. It rounds toward the input, so it is no further."""
        change = ball.clip(x) - ball.centre
        snapped = torch.where(self.steps > 0, whole_steps(change, self.steps) * self.steps, change)
        for values, _, _ in self.choices:
            part = snapped[:, values]
            part *= part.cumsum(1) == 1
        return ball.clip(ball.centre + snapped)


def whole_steps(change: Tensor, steps: Tensor) -> Tensor:
    """How many fit in each change, give or take float32's rounding of a point."""
    steps = steps.clamp_min(1e-12)
    return (change.abs() / steps + (1e-3 + 1e-6 / steps).clamp_max(0.5)).floor_().copysign_(change)


def cell_limits(columns: list[Column], cells: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    """The least and most that each number may become. One that lies beyond a bound may stay there."""

    def row(values: list[float | None], default: float) -> Tensor:
        return cells.new_tensor([default if value is None else value for value in values])

    most = row([each.most for each in columns], math.inf).minimum(
        row([each.unit * reach for each in columns], 0)
    )
    down, up = (most * row([each.rule != rule for each in columns], 0) for rule in ("rising", "falling"))
    low = row([each.low for each in columns], -math.inf).maximum(cells - down)
    return low, row([each.high for each in columns], math.inf).minimum(cells + up)


class Anchor:
    """A block's own rows, from which its points are read as records. No value moves by more than `reach`."""

    def __init__(self, space: TableSpace, cells: Tensor, reach: float) -> None:
        self.space, self.cells, self.origin = space, cells.to(space.low.device), space.encode(cells)
        columns, own = [space.table.columns[at] for at in space.numbers], self.cells[:, space.numbers]
        self.unit = own.new_tensor([each.unit for each in columns])
        digits = [0 if each.whole else max(0, DIGITS - math.floor(math.log10(each.unit))) for each in columns]
        self.grain = own.new_tensor([10.0**count for count in digits])
        self.whole = space.steps[: len(columns)] > 0
        self.single = [at for at, each in enumerate(columns) if each.dtype.lower() == "float32"]
        low, high = cell_limits(columns, own, min(reach, MOST_REACH))
        self.least = ((low * self.grain - 1e-6).ceil() / self.grain).minimum(own)
        self.most = ((high * self.grain + 1e-6).floor() / self.grain).maximum(own)
        below, above = ([((end - own) / self.unit).nan_to_num(0).float()] for end in (self.least, self.most))
        for choice in space.choices:
            above.append(self._open_options(choice).float() * (reach >= 1))
            below.append(torch.zeros_like(above[-1]))
        self.low, self.high = self.origin + torch.cat(below, 1), self.origin + torch.cat(above, 1)

    def _open_options(self, choice: Choice) -> Tensor:
        """[rows, options]. A row that is missing its category, or is not one-hot, has none."""
        own, moves = self.origin[:, choice.values] > 0, choice.options - self.cells[:, None, choice.columns]
        allowed = ~own & own.any(1, keepdim=True)
        for move, at in zip(moves.unbind(2), choice.columns, strict=True):
            rule = self.space.table.columns[at].rule
            allowed &= ((move >= 0) | (rule in ("free", "falling"))) & (
                (move <= 0) | (rule in ("free", "rising"))
            )
        return allowed

    def records(self, inputs: Tensor, x: Tensor) -> Tensor:
        """Valid cells for any points at all. Gradients pass straight through the rounding."""
        cells, count = self.cells[inputs], len(self.space.numbers)
        low, high, point = self.low[inputs], self.high[inputs], x.detach()
        change = point.clamp(low, high).sub_(self.origin[inputs]).nan_to_num_(0)
        own, moves = cells[:, self.space.numbers], change[:, :count]
        counts = whole_steps(change, self.space.steps)
        exact = torch.addcmul(own, moves, self.unit).mul_(self.grain)
        rounded = torch.where(moves > 0, exact.floor(), exact.ceil())
        rounded = torch.where(self.whole, own + counts[:, :count], rounded)
        least, most = self.least[inputs], self.most[inputs]
        new = torch.where(point[:, :count] >= high[:, :count], most, rounded.div_(self.grain))
        new = torch.where(point[:, :count] <= low[:, :count], least, new).clamp_(least, most)
        new = torch.where((new - own) * moves > 0, new, own)
        if self.single:
            wide, start = new[:, self.single], own[:, self.single]
            over = (wide.float() - start).abs() > (wide - start).abs()
            new[:, self.single] = wide.float().nextafter(start.float()).where(over, wide.float()).double()
        cells[:, self.space.numbers] = new
        for values, columns, options in self.space.choices:
            lead, option = counts[:, values].max(1)
            cells[:, columns] = torch.where(lead[:, None] > 0, options[option], cells[:, columns])
        return cells + self._slope(inputs, x - point) if x.requires_grad else cells

    def _slope(self, inputs: Tensor, zero: Tensor) -> Tensor:
        """Zeros that carry the cells' gradient. A category's number has no order, and so gets none."""
        own, zero = self.cells[inputs].nan_to_num(0), zero.double()
        slope = torch.zeros_like(own)
        slope[:, self.space.numbers] = zero[:, : len(self.unit)] * self.unit
        for values, columns, options in self.space.choices:
            if self.space.table.columns[columns[0]].categories is None:
                slope[:, columns] = zero[:, values] @ options - zero[:, values].sum(1, True) * own[:, columns]
        return slope
