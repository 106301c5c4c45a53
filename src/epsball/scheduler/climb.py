"""The audit's step at a fixed radius: momentum, a falling step size and a fading blur."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.losses import Loss
from epsball.core.norms import Linf, room, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

MOMENTUM = 0.4
FADE = 0.2  # the share of the blur that is left at the end


class Height(NamedTuple):
    x: Tensor
    velocity: Tensor


@dataclass(frozen=True)
class Climb(Attack[Height]):
    """`steps` gradients, and then one look at where they led. `seen` is shown each point and its logits."""

    steps: int
    rate: float  # the first step, in radii
    smoothing: float
    loss: Loss
    start: Callable[[Runs], Tensor]
    seen: Callable[[Runs, Tensor, Tensor], None]

    @property
    def horizon(self) -> int:
        return self.steps + 1

    def init(self, ask: Oracle, runs: Runs) -> Height:
        return Height(self.start(runs), torch.zeros_like(runs.radius))

    def step(self, ask: Oracle, runs: Runs, state: Height) -> Height:
        ball, threat, progress = runs.ball, ask.block.threat, float(runs.step[0]) / self.steps
        cube = isinstance(ball.norm, Linf)
        # On the grid only rounded points count. Rounding within an L2 ball is dear, so it waits for the end.
        x = threat.snap(ball, state.x) if progress >= (0.5 if cube else 1) else state.x
        if progress >= 1:
            self.seen(runs, x, ask.logits(runs, x))
            return state
        gradient, _, _, logits = ask.gradient(runs, x, self.loss, self.smoothing * FADE ** (progress**2))
        self.seen(runs, x, logits)
        if not cube:  # a value that is pressed against its bound must not use up the step
            gradient = unit(gradient.mul_(room(gradient, ball.low - x, ball.high - x).sign_()))
        velocity = gradient.add_(state.velocity, alpha=MOMENTUM) if progress else gradient
        size = ball.radius * (self.rate * (1 + math.cos(math.pi * progress)) / 2)
        return Height(ball.project(ball.norm.steepest(velocity).mul_(size).add_(state.x)), velocity)
