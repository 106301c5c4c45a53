"""σ-zero (Cinà et al., 2025): Adam on a hinge plus a smooth count of changes, with small changes dropped.

Changes are held as shares of each value's range.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.annealing import cosine
from epsball.attacks.parts.moments import adam_descent
from epsball.core import losses
from epsball.core.norms import TINY, total
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

CREEP = 0.01  # the threshold's move, as a share of the step size


class Sparse(NamedTuple):
    x: Tensor
    mean: Tensor
    square: Tensor
    threshold: Tensor
    finished: Tensor


@dataclass(frozen=True)
class SigmaZero(Attack[Sparse]):
    norms = ("l0",)
    minimises = True

    steps: int = 1000
    rate: float = 1.0  # the first step; the last is a tenth of it
    sigma: float = 1e-3  # a change d counts as d² / (d² + σ)
    threshold: float = 0.3  # at first; smaller changes are dropped

    def init(self, ask: Oracle, runs: Runs) -> Sparse:
        x, threshold = runs.ball.centre, torch.full_like(runs.radius, self.threshold)
        return Sparse(x, torch.zeros_like(x), torch.zeros_like(x), threshold, threshold < 0)

    def step(self, ask: Oracle, runs: Runs, state: Sparse) -> Sparse:
        ball, rate = runs.ball, self.rate * cosine(1, 0.1, runs.progress)
        width = (ball.high - ball.low).clamp_min(TINY)
        slope = ask.gradient(runs, state.x, losses.margin)
        fooled, pull = slope.margin[:, None] > 0, slope.gradient * width
        change = (state.x - ball.centre).div_(width)

        # The hinge is flat once fooled. The count's gradient is 2σd / (d² + σ)², averaged over the values.
        gradient, softness = pull * (fooled.float() - 1), change.square().add_(self.sigma).square_()
        gradient.addcdiv_(change, softness, value=2 * self.sigma / change.shape[1])
        gradient /= gradient.abs().amax(1, keepdim=True).clamp_min(TINY)
        moved = adam_descent(change, gradient, state.mean, state.square, rate, int(runs.step[0]))
        moved = moved.mul_(width).clamp_(ball.below, ball.above)

        threshold = (state.threshold + CREEP * torch.where(fooled, rate, -rate)).clamp_(0, 1)
        moved *= moved.abs().ge_(threshold * width)
        # A point that fools also gives up its least useful change at once, without waiting for the threshold.
        rows, changed = fooled.nonzero()[:, 0], change.sign().abs_()
        weakest = pull.mul_(change).add_(1 - changed, alpha=1 / TINY)[rows].argmin(1)
        moved[rows, weakest] = state.mean[rows, weakest] = 0

        alone = fooled & (total(changed) <= 1)  # nothing smaller can fool
        return Sparse(ball.clip(moved.add_(ball.centre)), state.mean, state.square, threshold, alone)
