"""σ-zero (Cinà et al., 2025): Adam on a hinge plus a smooth count of changes, with small changes dropped.

The settings are shares of each value's range.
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
        ball, rate = runs.ball, self.rate * cosine(1, 0.1, runs.progress[:1])
        width = (ball.high - ball.low).clamp_min(TINY)
        sigma = (self.sigma * width.square()).clamp_min(1e-18)
        slope = ask.gradient(runs, state.x, losses.margin)
        fooled, change = slope.margin[:, None] > 0, state.x - ball.centre

        # The count's gradient is 2σd / (d² + σ)², averaged over the values. The hinge is flat once fooled.
        gradient = (
            torch.addcmul(sigma, change, change).pow_(-2).mul_(2 * sigma / change.shape[1]).mul_(change)
        )
        gradient.addcmul_(slope.gradient, fooled.float() - 1)
        gradient /= gradient.abs().amax(1, keepdim=True).clamp_min(TINY)
        x = ball.clip(adam_descent(state.x, gradient, state.mean, state.square, rate * width, runs.step))

        threshold = (state.threshold + CREEP * torch.where(fooled, rate, -rate)).clamp_(0, 1)
        kept = (x - ball.centre).abs_().ge_(threshold * width)

        # A point that fools also gives up its least useful change, without waiting for the threshold.
        rows, finished = fooled.nonzero()[:, 0], torch.zeros_like(fooled)
        changed = change[rows].sign_().abs_()
        weakest = (slope.gradient[rows] * change[rows]).add_(1 - changed, alpha=1 / TINY).argmin(1)
        kept[rows, weakest] = state.mean[rows, weakest] = 0
        finished[rows] = total(changed) <= 1  # nothing smaller can fool
        return Sparse(torch.lerp(ball.centre, x, kept), state.mean, state.square, threshold, finished)
