"""The audit's step at a fixed radius: momentum, a falling step size and a fading blur."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.draws import uniform
from epsball.core.norms import Linf, room, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs
from epsball.scheduler.arms import Arms
from epsball.scheduler.moves import Move

MOMENTUM = 0.25
FADE = 0.6  # over the steps, the share of the blur that is left at the end


class Height(NamedTuple):
    x: Tensor
    velocity: Tensor


@dataclass(frozen=True)
class Climb(Attack[Height]):
    """A move's gradient steps, and then one look at where they led. Arms keep their highest margin."""

    arms: Arms
    move: Move
    smoothing: float

    @property
    def horizon(self) -> int:
        return self.move.steps + 1

    def init(self, ask: Oracle, runs: Runs) -> Height:
        ball = runs.ball
        if self.move.start == "random":  # a corner, or a point on the sphere
            noise = torch.empty_like(ball.centre).uniform_(-1, 1, generator=ask.generator)
            x = ball.project(ball.norm.steepest(noise).mul_(ball.radius).add_(ball.centre))
        else:
            x = ball.centre if self.move.start == "input" else self.arms.best_points(runs)
        if self.move.start == "near best":  # a third of the values anew, the rest as they were
            x = ball.project(
                x.lerp_(ball.random(ask.generator), (uniform(ask.generator, *x.shape) < 1 / 3).float())
            )
        return Height(x, torch.zeros_like(runs.radius))

    def step(self, ask: Oracle, runs: Runs, state: Height) -> Height:
        ball, move, progress = runs.ball, self.move, runs.step / self.move.steps
        cube = isinstance(ball.norm, Linf)
        # On the grid only rounded points count. Rounding within an L2 ball is dear, so it waits for the end.
        x = ask.block.threat.snap(ball, state.x) if progress >= (0.5 if cube else 1) else state.x
        if progress >= 1:
            self._keep(runs, x, ask.logits(runs, x))
            return state
        blur = move.blur * (FADE / move.steps) ** (progress**2)
        gradient, _, _, logits = ask.gradient(
            runs, x, self.arms.loss(min(1, blur + 0.02)), self.smoothing * blur
        )
        if progress >= 0.5:  # earlier steps are long, and seldom a run's best
            self._keep(runs, x, logits)
        if not cube:  # a value that is pressed against its bound must not use up the step
            gradient = unit(gradient.mul_(room(gradient, ball.low - x, ball.high - x).sign_()))
        velocity = gradient.add_(state.velocity, alpha=MOMENTUM) if progress else gradient
        size = ball.radius * (move.rate * (1 + math.cos(math.pi * progress)) / 2)
        return Height(ball.project(ball.norm.steepest(velocity).mul_(size).add_(state.x)), velocity)

    def _keep(self, runs: Runs, x: Tensor, logits: Tensor) -> None:
        self.arms.keep(runs, x, self.arms.margin(logits, runs.goal), logits)
