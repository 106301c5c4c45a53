"""APGD under L1 (Croce and Hein, 2021): sparse sign steps, in balls of three, two and then one radius."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.rows import where
from epsball.core.losses import LOSSES, LossName
from epsball.core.norms import room, total
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

FIRST_SHARE = 0.2  # of the values, moved by a step until the example shows how sparse it is


def stage(step: int, steps: int) -> tuple[int, range]:
    """The multiple of the radius at this step, and the steps that share it."""
    first, second = int(0.3 * steps), int(0.6 * steps)
    if step < first:
        return 3, range(first)
    return (2, range(first, second)) if step < second else (1, range(second, steps))


def sparse_sign(gradient: Tensor, spread: Tensor) -> Tensor:
    """The signs of each row's `spread` largest entries, scaled to an L1 size of 1."""
    size, spread = gradient.abs(), spread.long().clamp(1, gradient.shape[1])
    least = size.topk(int(spread.max())).values.gather(1, spread - 1)
    signs = size.ge_(least).mul_(gradient.sign())
    return signs.div_(total(signs.abs()).clamp_min(1))


class SparseClimb(NamedTuple):
    x: Tensor
    peak: Tensor  # the point of highest loss in this stage
    peak_gradient: Tensor
    peak_loss: Tensor  # [rows, 1], as are the rest
    size: Tensor
    spread: Tensor  # how many values a step moves
    changed: Tensor  # how many differ in `peak`, at the last checkpoint


@dataclass(frozen=True)
class APGDL1(Attack[SparseClimb]):
    norms = ("l1",)
    ends_unseen = True

    steps: int = 100
    loss: LossName = "ce"

    def init(self, ask: Oracle, runs: Runs) -> SparseClimb:
        radii, _ = stage(0, self.steps)
        ball = replace(runs.ball, radius=radii * runs.radius)
        noise = torch.empty_like(ball.centre).normal_(generator=ask.generator)
        x = ball.project(torch.addcmul(ball.centre, noise, ball.high - ball.low))
        values, lowest = torch.full_like(ball.radius, x.shape[1]), torch.full_like(ball.radius, -torch.inf)
        return SparseClimb(x, x, torch.zeros_like(x), lowest, ball.radius, FIRST_SHARE * values, values)

    def step(self, ask: Oracle, runs: Runs, state: SparseClimb) -> SparseClimb:
        x, size, spread, changed = state.x, state.size, state.spread, state.changed
        step, horizon = runs.step, self.steps
        radii, steps = stage(step, horizon)
        ball = replace(runs.ball, radius=radii * runs.radius)
        slope = ask.gradient(runs, x, LOSSES[self.loss])
        gradient, loss = slope.gradient, slope.loss[:, None]

        higher = loss > state.peak_loss
        peak, peak_gradient = where(higher, x, state.peak), where(higher, gradient, state.peak_gradient)
        peak_loss = torch.fmax(loss, state.peak_loss)

        if step == steps[-1] and radii > 1:  # the next stage starts from the best that fits its ball
            ball = replace(ball, radius=stage(step + 1, horizon)[0] * runs.radius)
            x = ball.project(peak)
            changed, lowest = total((x - ball.centre).sign_().abs_()), torch.full_like(loss, -torch.inf)
            return SparseClimb(x, x, gradient, lowest, ball.radius, changed / 1.5, changed)

        if step > steps[0] and (step - steps[0]) % max(int(0.04 * len(steps)), 1) == 0:
            changed = total((peak - ball.centre).sign_().abs_())
            sparser, spread = changed < 0.95 * state.changed, changed / 1.5
            size = torch.where(sparser, ball.radius, torch.maximum(size / 1.5, ball.radius / 10))
            x, gradient = where(sparser, peak, x), where(sparser, peak_gradient, gradient)

        gradient = gradient * room(gradient, ball.low - x, ball.high - x).sign_()  # pick values that can move
        x = ball.project(torch.addcmul(x, size, sparse_sign(gradient, spread)))
        return SparseClimb(x, peak, peak_gradient, peak_loss, size, spread, changed)
