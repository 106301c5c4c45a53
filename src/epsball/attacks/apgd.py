"""Auto-PGD (Croce and Hein, 2020): ascent with momentum, whose step halves whenever progress stalls."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.rows import where
from epsball.core.losses import LOSSES, LossName
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

FRESH = 0.75  # the new step's weight against the last one
RISING = 0.75  # a window has stalled if the loss rose in no more than this share of its steps


@cache
def checkpoints(steps: int) -> dict[int, int]:
    """The steps at which progress is judged, each with the length of the window that it closes."""
    window, shrink, least = (max(int(share * steps), 1) for share in (0.22, 0.03, 0.06))
    windows, step = {}, window
    while step < steps:
        windows[step] = window
        window = max(window - shrink, least)
        step += window
    return windows


class Climb(NamedTuple):
    x: Tensor
    previous: Tensor
    peak: Tensor  # the point of highest loss, which a stalled run returns to
    peak_gradient: Tensor
    peak_loss: Tensor  # [rows, 1], as are the rest
    loss: Tensor  # at `previous`
    size: Tensor
    rises: Tensor  # of the loss, in this window
    to_beat: Tensor  # the peak loss at the last checkpoint; -inf if that halved the step


@dataclass(frozen=True)
class APGD(Attack[Climb]):
    ends_unseen = True

    steps: int = 100
    rate: float = 2.0  # the first step, in radii
    loss: LossName = "ce"

    def init(self, ask: Oracle, runs: Runs) -> Climb:
        x, lowest = runs.ball.random(ask.generator), torch.full_like(runs.radius, -torch.inf)
        size, rises = self.rate * runs.radius, torch.zeros_like(lowest)
        return Climb(x, x, x, torch.zeros_like(x), lowest, -lowest, size, rises, lowest)

    def step(self, ask: Oracle, runs: Runs, state: Climb) -> Climb:
        x, size, to_beat, ball, step = state.x, state.size, state.to_beat, runs.ball, runs.step
        slope = ask.gradient(runs, x, LOSSES[self.loss])
        gradient, loss = slope.gradient, slope.loss[:, None]

        higher, rises = loss > state.peak_loss, state.rises + (loss > state.loss)
        peak, peak_gradient = where(higher, x, state.peak), where(higher, gradient, state.peak_gradient)
        peak_loss = torch.fmax(loss, state.peak_loss)

        if window := checkpoints(self.steps).get(step):
            stalled = (rises <= RISING * window) | (peak_loss <= to_beat)
            x, gradient = where(stalled, peak, x), where(stalled, peak_gradient, gradient)
            size, to_beat = torch.where(stalled, size / 2, size), peak_loss.masked_fill(stalled, -torch.inf)
            rises = torch.zeros_like(rises)

        ahead = ball.project(torch.addcmul(x, size, ball.norm.steepest(gradient)))
        if step:
            coasting = torch.lerp(state.previous, x, 2.0)  # x, plus the last move again
            ahead = ball.project(coasting.lerp_(ahead, FRESH))
        return Climb(ahead, x, peak, peak_gradient, peak_loss, loss, size, rises, to_beat)
