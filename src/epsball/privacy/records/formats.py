"""What a valid record looks like, and ways to make new ones. A one-hot group counts as one feature."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from epsball.core.model import Card
from epsball.core.table import Column, OneHot, Table
from epsball.data import open_data


@dataclass(frozen=True)
class Format:
    shape: tuple[int, ...]  # of one record
    dtype: torch.dtype
    low: Tensor  # [values], as are the next three
    high: Tensor
    whole: Tensor
    feature: Tensor  # which feature each value belongs to
    groups: list[OneHot]

    @classmethod
    def of(cls, x: Tensor, table: Table | None) -> Format:
        """Types and ranges alone are read from `x`."""
        shape, values = tuple(x.shape[1:]), math.prod(x.shape[1:])
        if table is None and x.ndim == 2 and x.dtype != torch.uint8:
            records = open_data(x.double(), card=Card(""), constraints={}).records
            table = None if records is None else records.table
        if table is None:
            ends = (0, 255) if x.dtype == torch.uint8 else (float(x.min()), float(x.max()))
            low, high = (torch.full((values,), float(end)) for end in ends)
            whole = torch.full((values,), not x.is_floating_point())
            return cls(shape, x.dtype, low, high, whole, torch.arange(values), [])
        low, high, whole = torch.tensor([extent(each) for each in table.columns], dtype=torch.float64).T
        feature = torch.arange(values)
        for group in table.one_hot:
            feature[group.columns] = group.columns[0]
        return cls(
            shape, x.dtype, low, high, whole > 0, feature.unique(return_inverse=True)[1], table.one_hot
        )

    @property
    def features(self) -> int:
        return int(self.feature.max()) + 1

    def draw(self, count: int, generator: Generator) -> Tensor:
        """Each record leans low or high by a random amount of its own, since real data is seldom even."""
        lean = torch.rand(count, 1, generator=generator).clamp(0.02, 0.98)
        shares = (
            torch.rand(count, len(self.low), generator=generator).pow_(-math.log(2) / lean.log()).to(self.low)
        )
        values = torch.addcmul(self.low, shares, self.high - self.low + self.whole.to(self.low))
        values = torch.where(self.whole, values.floor(), values).minimum(self.high)
        for group in self.groups:
            options = torch.eye(len(group.columns) + group.optional, len(group.columns), dtype=values.dtype)
            values[:, group.columns] = options[torch.randint(len(options), (count,), generator=generator)]
        return values.to(self.dtype).view(count, *self.shape)

    def marginals(self, real: Tensor, count: int, generator: Generator) -> Tensor:
        """Each feature from a real record of its own."""
        donors = torch.randint(len(real), (count, self.features), generator=generator)
        return real.flatten(1).gather(0, donors[:, self.feature]).view(count, *self.shape)

    def mixed(self, x: Tensor, other: Tensor, share: Tensor | float, generator: Generator) -> Tensor:
        """About this share of each record's features, and at least one, taken from `other`."""
        draws = torch.rand(len(x), self.features, generator=generator)
        taken = (draws < torch.as_tensor(share).view(-1, 1)).scatter_(1, draws.argmin(1, keepdim=True), True)
        return torch.where(taken[:, self.feature].view(x.shape), other, x)

    def changed(self, x: Tensor, other: Tensor, share: Tensor | float, generator: Generator) -> Tensor:
        """As `mixed`, but a feature with two values is flipped."""
        alone = self.feature.bincount()[self.feature] == 1
        two = self.whole & alone & (self.high - self.low == 1)
        flat = x.flatten(1)
        flipped = torch.where(flat == self.low.to(x.dtype), self.high.to(x.dtype), self.low.to(x.dtype))
        return self.mixed(x, torch.where(two, flipped, other.flatten(1)).view(x.shape), share, generator)


def extent(column: Column) -> tuple[float, float, bool]:
    """A column's least and greatest cell, and whether its cells are whole numbers."""
    if column.categories is not None:
        return (0, len(column.categories) - 1, True) if column.categories else (math.nan, math.nan, False)
    low = column.middle - column.unit if column.low is None else column.low
    high = column.middle + column.unit if column.high is None else column.high
    return (math.ceil(low), math.floor(high), True) if column.whole else (low, high, False)
