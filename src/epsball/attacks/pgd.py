"""One gradient step, x ← project(x + size · direction), and the methods that are presets of it.

FGSM: Goodfellow et al., 2015. BIM: Kurakin et al., 2017. R+FGSM: Tramèr et al., 2018.
PGD: Madry et al., 2018. Momentum: Dong et al., 2018. Input diversity: Xie et al., 2019.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.views import Spread, viewed
from epsball.core.losses import LOSSES, LossName, cross_entropy
from epsball.core.norms import TINY
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs


class Point(NamedTuple):
    x: Tensor
    velocity: Tensor  # one column of zeros where there is no momentum


@dataclass(frozen=True)
class GradientStep(Attack[Point]):
    ends_unseen = True

    steps: int
    rate: float | None = None  # the step as a share of the radius; by default 2.5 radii over all steps
    step_size: float | None = None  # the step in the data's units, instead of `rate`
    start: Literal["input", "random", "halfway"] = "input"
    momentum: float = 0.0
    loss: LossName = "ce"

    def init(self, ask: Oracle, runs: Runs) -> Point:
        ball = runs.ball
        x = ball.random(ask.generator) if self.start == "random" else ball.centre
        if self.start == "halfway":
            direction = ball.norm.steepest(torch.empty_like(x).normal_(generator=ask.generator))
            x = ball.project(x + (ball.radius - self.size(runs)).clamp_min(0) * direction)
        return Point(x, torch.zeros_like(x if self.momentum else ball.radius))

    def size(self, runs: Runs) -> Tensor:
        if self.step_size is not None:
            return torch.full_like(runs.radius, self.step_size)
        return runs.radius * (self.rate or min(1.0, 2.5 / self.steps))

    def gradient(self, ask: Oracle, runs: Runs, x: Tensor) -> Tensor:
        return ask.gradient(runs, x, LOSSES[self.loss]).gradient

    def step(self, ask: Oracle, runs: Runs, state: Point) -> Point:
        gradient, velocity = self.gradient(ask, runs, state.x), state.velocity
        if self.momentum:
            scale = gradient.abs().mean(1, keepdim=True).clamp_min(TINY)
            gradient = velocity = torch.addcdiv(self.momentum * velocity, gradient, scale)
        ball = runs.ball
        return Point(
            ball.project(torch.addcmul(state.x, self.size(runs), ball.norm.steepest(gradient))), velocity
        )


@dataclass(frozen=True)
class TransferStep(GradientStep):
    """The step for examples that must fool another model: it follows what a whole neighbourhood shares.

    Each gradient is taken at one fresh draw, and momentum does the averaging.
    """

    noise: float = 0.0  # as a share of the radius
    views: Spread | None = None
    smoothing: float = 0.0  # of the model's kinks, in the backward pass

    def gradient(self, ask: Oracle, runs: Runs, x: Tensor) -> Tensor:
        ball, loss = runs.ball, LOSSES[self.loss]
        if self.noise:
            x = ball.clip(torch.addcmul(x, self.noise * ball.radius, ball.norm.random(x, ask.generator)))
        if self.views is None:
            return ask.gradient(runs, x, loss, self.smoothing).gradient
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            view = viewed(x, ask.block.threat.space.shape, self.views, ask.generator)
        gradient = ask.gradient(runs, view.detach(), loss, self.smoothing).gradient
        with torch.enable_grad():  # passing `gradient` as an argument would import SymPy
            return torch.autograd.grad((view * gradient).sum(), x)[0]


@dataclass(frozen=True)
class PlainGradient(Attack[Point]):
    """x + k∇E, with E the cross-entropy, or x - k∇E toward a target.

    k is `step_size`. Without one, it is whatever takes the steps to the radius.
    """

    ends_unseen = True

    steps: int = 1
    step_size: float | None = None

    @property
    def needs_radius(self) -> bool:
        return self.step_size is None

    def init(self, ask: Oracle, runs: Runs) -> Point:
        return Point(runs.ball.centre, torch.zeros_like(runs.radius))

    def step(self, ask: Oracle, runs: Runs, state: Point) -> Point:
        ball = runs.ball
        if self.step_size is not None:
            x = state.x + self.step_size * ask.gradient(runs, state.x, cross_entropy).gradient
        else:
            gradient = ask.gradient(runs, state.x, LOSSES["ce"]).gradient
            x = state.x + gradient / ball.norm.size(gradient)[:, None].clamp_min(TINY) * (
                ball.radius / self.steps
            )
        return Point(ball.clip(x) if ask.block.threat.eps is None else ball.project(x), state.velocity)
