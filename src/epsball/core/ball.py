"""The points that a run may reach: within a radius of its input, and within the bounds."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from epsball.core.norms import Linf, Norm


@dataclass(frozen=True)
class Ball:
    norm: Norm
    centre: Tensor  # [rows, values]
    radius: Tensor  # [rows, 1]; infinite in a search for the smallest change
    low: Tensor  # broadcasts against `centre`, as does `high`
    high: Tensor

    @cached_property
    def below(self) -> Tensor:
        return self.low - self.centre

    @cached_property
    def above(self) -> Tensor:
        return self.high - self.centre

    @cached_property
    def box(self) -> tuple[Tensor, Tensor]:
        """The corners of the L∞ ball of this radius, cut by the bounds."""
        low, high = self.centre - self.radius, self.centre + self.radius
        return torch.maximum(low, self.low, out=low), torch.minimum(high, self.high, out=high)

    def clip(self, x: Tensor) -> Tensor:
        """Keep points within the bounds alone. `x` may hold several points a row: [rows, points, values]."""
        if x.ndim == 3:
            return x.clamp(self.low[:, None], self.high[:, None])
        return x.clamp(self.low, self.high)

    def project(self, x: Tensor) -> Tensor:
        if isinstance(self.norm, Linf):  # the hottest line of most attacks, and one clamp will do
            return x.clamp(*self.box)
        return self.clip(
            self.norm.project(x - self.centre, self.radius, self.below, self.above).add_(self.centre)
        )

    def distance(self, x: Tensor) -> Tensor:
        return self.norm.size(x - self.centre)

    def random(self, generator: torch.Generator) -> Tensor:
        return self.project(torch.addcmul(self.centre, self.radius, self.norm.random(self.centre, generator)))
