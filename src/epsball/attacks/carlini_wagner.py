"""Carlini and Wagner, 2017: Adam on ‖change‖² + c · max(confidence - margin, 0), through a tanh.

Each round goes on from where the last one ended, since most of a fresh one is spent climbing out of
the tanh's flat ends.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.constant import Trial, linear_constant
from epsball.attacks.parts.moments import adam_descent
from epsball.attacks.parts.tangent import gap
from epsball.core import losses
from epsball.core.norms import TINY
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

REFINING = 0.25  # of the step size, in the last round: Adam's jitter adds to the distance
CLOSE_ENOUGH = 1.1  # under a hinge, every constant above the least has the same minimiser


class Descent(NamedTuple):
    free: Tensor  # twice the paper's w, since (tanh(w) + 1) / 2 is sigmoid(2w)
    mean: Tensor
    square: Tensor
    trial: Tensor
    finished: Tensor


@dataclass(frozen=True)
class CarliniWagner(Attack[Descent]):
    norms = ("l2",)
    minimises = True

    steps: int = 1000  # in a round, at most
    rounds: int = 9
    step_size: float = 0.01
    confidence: float = 0.0  # the lead in logits that an example needs; the goal's margin allows for it
    constant: float | None = None  # the first c; by default from the gradient at the input

    @property
    def horizon(self) -> int:
        return self.steps * self.rounds

    def init(self, ask: Oracle, runs: Runs) -> Descent:
        ball = runs.ball
        if self.constant is None:
            slope = ask.gradient(runs, ball.centre, losses.margin)
            constant = 2 * linear_constant(slope, ask.block.threat.space.span)
        else:
            constant = torch.full_like(runs.radius, self.constant)
        free = (-ball.below / (ball.high - ball.low).clamp_min(TINY)).logit(1e-4)
        finished = torch.zeros_like(constant, dtype=torch.bool)
        return Descent(
            free, torch.zeros_like(free), torch.zeros_like(free), Trial.first(constant).pack(), finished
        )

    def step(self, ask: Oracle, runs: Runs, state: Descent) -> Descent:
        ball, trial, step = runs.ball, Trial.unpack(state.trial), runs.step
        share = state.free.sigmoid()
        x = torch.lerp(ball.low, ball.high, share)
        slope = ask.gradient(runs, x, losses.margin)
        change, hinge = x - ball.centre, gap(slope).clamp_min(0)
        objective = ball.norm.size(change)[:, None].square() + trial.constant * hinge

        # Adam ignores each value's scale, so constant factors are left out.
        gradient = change.addcmul_(trial.constant * hinge.sign(), slope.gradient, value=-0.5)
        gradient *= share.addcmul_(share, share, value=-1).div_(ask.block.threat.space.span)
        rate = 2 * self.step_size * torch.where(trial.constant >= trial.high, REFINING, 1)
        free = adam_descent(state.free, gradient, state.mean, state.square, rate, step)

        trial = trial.after(objective, slope.margin[:, None], step, self.steps, CLOSE_ENOUGH)
        return Descent(free, state.mean, state.square, trial.pack(), trial.rounds >= self.rounds)
