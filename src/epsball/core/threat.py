"""The threat model: what an attacker may do to an input."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from epsball.core.ball import Ball
from epsball.core.norms import L0, Linf, Norm
from epsball.core.space import Space
from epsball.core.table_space import TableSpace


@dataclass(frozen=True)
class Threat:
    space: Space
    norm: Norm
    eps: float | None  # None in a search for the smallest change

    @property
    def radius(self) -> float:
        """The radius in effect: whole levels under L∞ on the grid, and a whole count under L0."""
        if self.eps is None:
            return math.inf
        if isinstance(self.norm, L0):
            return float(math.floor(self.eps))
        if isinstance(self.norm, Linf) and self.space.grid:
            return math.floor(self.eps / self.space.level * (1 + 1e-6)) * self.space.level
        return self.eps

    def admits(self, distance: Tensor) -> Tensor:
        """Whether a distance is within the radius, give or take float32's rounding of a point."""
        return distance <= self.radius * (1 + 2e-6) + min(6e-8 * self.space.largest, 1e-3 * self.radius)

    def snap(self, ball: Ball, x: Tensor) -> Tensor:
        """A valid point in the ball that goes the way of `x`, which should be in or near the ball."""
        if not self.space.coarse:
            return x
        if isinstance(self.space, TableSpace):
            return self.space.nearest(ball, x)
        snapped = self.space.snap(x)
        if self.eps is None or isinstance(self.norm, L0) or (isinstance(self.norm, Linf) and self.space.grid):
            return snapped
        # Rounding changes the size. Of all grid points, a rounded multiple of the change gains most on
        # a linear model, so take the largest multiple that fits.
        change, best = x - ball.centre, ball.centre
        low = torch.zeros_like(ball.radius)
        high = (self.space.level / change.abs().amax(1, keepdim=True).clamp_min(1e-12)).clamp_min(1) * 2
        for _ in range(10):
            middle = (low + high) / 2
            point = self.space.snap(ball.clip(torch.addcmul(ball.centre, middle, change)))
            fits = self.admits(ball.distance(point))[:, None]
            low, high = torch.where(fits, middle, low), torch.where(fits, high, middle)
            best = best.lerp(point, fits.float())
        return best

    def at(self, eps: float | None) -> Threat:
        return replace(self, eps=eps)
