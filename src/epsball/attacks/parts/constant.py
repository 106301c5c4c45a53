"""The search, input by input, for the least c at which the minimiser of ‖change‖² + c · penalty fools.

A round tries one c. It is looked at ten times, and ends early once its objective has stopped falling.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.tangent import gap
from epsball.core.norms import TINY, total
from epsball.core.protocols import Slope

LOOKS = 10
STALLED = 0.999  # of the objective at the last look
LEAP = 4.0  # until c is bracketed


def linear_constant(slope: Slope, span: float) -> Tensor:
    """The c that a linear model would need under a hinge. It puts the first round on the model's scale."""
    steepness = total(slope.gradient.square()).clamp_min(TINY)
    return (2 * gap(slope) / steepness).clamp(1e-12 * span**2, 1e3 * span**2)


class Trial(NamedTuple):
    """Columns of [rows, 1]. An attack's state holds them side by side, as one tensor."""

    constant: Tensor
    low: Tensor  # the largest constant that failed
    high: Tensor  # the least that fooled
    rounds: Tensor  # ended so far; infinite once the search is over
    age: Tensor  # steps in this round
    least: Tensor  # the lowest objective in this round
    looked: Tensor  # `least` at the last look
    margin: Tensor  # the highest since the last look

    @classmethod
    def first(cls, constant: Tensor) -> Trial:
        zero, infinite = torch.zeros_like(constant), torch.full_like(constant, torch.inf)
        return cls(constant, zero, infinite, zero, zero, infinite, infinite, -infinite)

    @classmethod
    def unpack(cls, columns: Tensor) -> Trial:
        return cls(*columns.split(1, 1))

    def pack(self) -> Tensor:
        return torch.cat(self, 1)

    def after(self, objective: Tensor, margin: Tensor, step: int, steps: int, tolerance: float) -> Trial:
        """Note step number `step` of the run, whose rounds have at most `steps` each.

        Once the constant is known to within `tolerance`, one last round is spent on the side that fools.
        """
        constant, low, high, rounds, age, least, looked, _ = self
        age, least, margin = age + 1, torch.fmin(least, objective), torch.fmax(self.margin, margin)
        window = max(steps // LOOKS, 1)
        if (step + 1) % window:
            return Trial(constant, low, high, rounds, age, least, looked, margin)
        ended = (least > STALLED * looked) | (age + window > steps)
        rounds = (rounds + ended).masked_fill(ended & (high <= low * (1 + tolerance)), torch.inf)
        low = torch.where(ended & (margin <= 0), constant, low)
        high = torch.where(ended & (margin > 0), constant, high)
        between = torch.where(low > 0, low.sqrt() * high.sqrt(), high / LEAP)
        between = torch.where(high <= low * (1 + tolerance), high, between)
        following = torch.where(high.isinf(), low * LEAP, between).clamp(TINY, 1 / TINY)
        least = least.masked_fill(ended, torch.inf)
        constant, margin = torch.where(ended, following, constant), torch.full_like(margin, -torch.inf)
        return Trial(constant, low, high, rounds, age * ~ended, least, least, margin)
