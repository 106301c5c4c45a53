"""FAB (Croce and Hein, 2020): project onto the linearised boundary, with a bias towards the input."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.annealing import taper
from epsball.attacks.parts.rows import dot
from epsball.attacks.parts.tangent import likeliest_rivals, nearest_plane
from epsball.core.norms import TINY, Norm
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs


class Approach(NamedTuple):
    x: Tensor
    rivals: Tensor


def onto_plane(norm: Norm, normal: Tensor, gap: Tensor, below: Tensor, above: Tensor) -> Tensor:
    """The smallest move within the bounds onto a plane, from either side."""
    return norm.reach(normal * gap.sign(), gap.abs(), below, above)


@dataclass(frozen=True)
class FAB(Attack[Approach]):
    norms = ("linf", "l2", "l1")
    minimises = True

    steps: int = 100
    bias: float = 0.1  # the paper's α_max
    overshoot: float = 0.05  # η - 1
    retreat: float = 0.1  # 1 - β
    candidates: int = 9  # the wrong classes that steps 0, 1, 2, 4, 8 and so on compare
    shortlist: int = 2  # the nearest of those, which the steps between compare
    taper: bool = True  # whether the retreat shrinks at the end, to settle on the boundary

    @property
    def footprint(self) -> int:
        return self.candidates

    def init(self, ask: Oracle, runs: Runs) -> Approach:
        return Approach(runs.ball.centre, likeliest_rivals(runs, self.candidates))

    def step(self, ask: Oracle, runs: Runs, state: Approach) -> Approach:
        x, ball, norm = state.x, runs.ball, runs.ball.norm
        count = self.candidates if runs.step.bit_count() <= 1 else self.shortlist
        normal, gap, _, rivals = nearest_plane(ask, runs, x, state.rivals, count)
        change = x - ball.centre

        from_here = onto_plane(norm, normal, gap, ball.low - x, ball.high - x)
        from_input = onto_plane(norm, normal, gap + dot(normal, change), ball.below, ball.above)
        near, far = norm.size(from_here)[:, None], norm.size(from_input)[:, None]
        bias = (near / (near + far).clamp_min(TINY)).clamp_max(self.bias)
        change.add_(from_here, alpha=1 + self.overshoot).lerp_(from_input.mul_(1 + self.overshoot), bias)
        x = ball.clip(change.add_(ball.centre))

        retreat = min(self.retreat, 1) * (taper(runs.progress) if self.taper else 1)
        return Approach(torch.lerp(x, ball.centre, retreat * ask.fooled(runs, x)[:, None]), rivals)
