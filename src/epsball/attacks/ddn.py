"""Decoupled direction and norm (Rony et al., 2019).

The gradient turns the change. Its length shrinks while the point fools, and grows while it does not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.annealing import cosine, hastened, taper
from epsball.attacks.parts.tangent import gap
from epsball.core.losses import log_odds, margin
from epsball.core.norms import TINY
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

# The share of the steps on cross-entropy, which picks a rival class well but keeps pushing the others too.
BLENDED = 0.25


class Ray(NamedTuple):
    x: Tensor
    radius: Tensor
    fooled: Tensor  # at the last point
    progress: Tensor
    finished: Tensor


@dataclass(frozen=True)
class DDN(Attack[Ray]):
    norms = ("l2",)
    minimises = True
    ends_unseen = True

    steps: int = 100
    rate: float = 3.0  # the first step, in widths of the bounds; the last is a hundredth of it
    adjust: float = 0.05  # the paper's γ: the share by which a step changes the radius

    def init(self, ask: Oracle, runs: Runs) -> Ray:
        zero = torch.zeros_like(runs.radius)
        return Ray(runs.ball.centre, zero, zero.bool(), zero, zero.bool())

    def step(self, ask: Oracle, runs: Runs, state: Ray) -> Ray:
        ball, span = runs.ball, ask.block.threat.space.span
        slope = ask.gradient(runs, state.x, log_odds if runs.step < BLENDED * self.steps else margin)
        gradient, steepness = slope.gradient, ball.norm.size(slope.gradient)[:, None]
        fooled = slope.margin[:, None] > 0

        if runs.step:
            adjust = min(self.adjust, 0.9) * taper(state.progress)
            radius = state.radius * torch.where(fooled, 1 - adjust, 1 + adjust)
        else:  # the paper starts at one width, which is too far to come back from where the boundary is near
            radius = (2 * gap(slope) / steepness.clamp_min(TINY)).clamp(1e-5 * span, span)
        radius = radius.clamp_max(span * gradient.shape[1] ** 0.5)

        if not steepness.all():
            gradient = torch.where(steepness > 0, gradient, ball.norm.random(gradient, ask.generator))
            steepness = ball.norm.size(gradient)[:, None]
        size = span * self.rate * cosine(1, 0.01, state.progress)
        change = (state.x - ball.centre).addcmul_(gradient, size / steepness)
        stretch = radius / ball.norm.size(change)[:, None].clamp_min(TINY)
        progress = hastened(runs, state.progress, fooled != state.fooled)
        return Ray(ball.clip(change.mul_(stretch).add_(ball.centre)), radius, fooled, progress, progress >= 1)
