"""The float space that attacks see, and the way between it and the user's rows."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import torch
from torch import Tensor

LEVELS = 255


class Layout(StrEnum):
    """How a row is arranged. The space itself always holds images channels first."""

    AS_IS = "as given"
    CHANNELS_LAST = "channels last"
    NO_CHANNEL = "without a channel axis"
    FLAT = "flat"

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Layout:
        if len(shape) == 3 and shape[2] <= 4 and shape[2] < shape[0] and shape[0] > 4:
            return cls.CHANNELS_LAST
        return cls.NO_CHANNEL if len(shape) == 2 and min(shape) >= 16 else cls.AS_IS

    def to_space(self, rows: Tensor) -> Tensor:
        if self is Layout.CHANNELS_LAST:
            return rows.movedim(-1, 1)
        return rows[:, None] if self is Layout.NO_CHANNEL else rows

    def from_space(self, rows: Tensor) -> Tensor:
        if self is Layout.CHANNELS_LAST:
            return rows.movedim(1, -1).contiguous()
        if self is Layout.FLAT:
            return rows.flatten(1)
        return rows[:, 0] if self is Layout.NO_CHANNEL else rows


@dataclass(frozen=True)
class Space:
    """Rows as flat float32 vectors. 8-bit rows are scaled to [0, 1]; floats keep their units."""

    shape: tuple[int, ...]  # of one row, channels first
    layout: Layout  # of the user's rows
    dtype: torch.dtype  # of the user's rows
    low: Tensor  # [1, 1] or [1, values], and finite; so is `high`
    high: Tensor
    grid: bool  # whether only 256 levels between the bounds are valid

    @cached_property
    def values(self) -> int:
        return math.prod(self.shape)

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3 and self.shape[0] <= 4

    @cached_property
    def span(self) -> float:
        return float((self.high - self.low).max())

    @property
    def level(self) -> float:
        """The smallest change of one value on the grid; 0 off it."""
        return self.span / LEVELS if self.grid else 0.0

    @property
    def steps(self) -> Tensor:
        """[values]: the smallest change of each; 0 for a real number."""
        return self.low.new_full((self.values,), self.level)

    @cached_property
    def largest(self) -> float:
        """The size of value whose rounding a check must allow for."""
        return float(torch.maximum(self.low.abs(), self.high.abs()).max())

    @property
    def coarse(self) -> bool:
        """Whether `snap` can move a point."""
        return self.grid or self.dtype in (torch.float16, torch.bfloat16)

    @cached_property
    def _levels(self) -> Tensor:
        """A GPU divides by a plain number through its reciprocal, and so a little otherwise than a CPU."""
        return self.low.new_tensor(LEVELS)

    def encode(self, rows: Tensor) -> Tensor:
        flat = self.layout.to_space(rows.to(self.low.device)).reshape(len(rows), self.values).float()
        return flat / self._levels if rows.dtype == torch.uint8 else flat

    def snap(self, x: Tensor) -> Tensor:
        """The nearest point that the user's own type can hold."""
        if not self.grid:
            return x.to(self.dtype).float() if self.coarse else x
        span = self.high - self.low
        return ((x - self.low) * (LEVELS / span)).round_().div_(self._levels).mul_(span).add_(self.low)

    def decode(self, x: Tensor, like: Tensor) -> Tensor:
        """Points as the user's rows. Values equal to those of `like`, the originals, come back exactly."""

        def arranged(flat: Tensor) -> Tensor:
            return self.layout.from_space(flat.view(len(flat), *self.shape)).to(like.device)

        if self.dtype == torch.uint8:
            return arranged((x * LEVELS).round_().byte() if self.grid else x)
        rows = arranged(x)
        return (
            rows
            if self.dtype == torch.float32
            else torch.where(rows == like.float(), like, rows.to(self.dtype))
        )
