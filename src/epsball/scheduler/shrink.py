"""The audit's steps toward the smallest perturbation. Arms keep minus their least estimated distance."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.norms import L0, TINY, fill_best, room, total
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs
from epsball.scheduler.arms import Arms
from epsball.scheduler.moves import Move

MOST_BLUR = 1.5


@dataclass(frozen=True)
class Descent[State: tuple](Attack[State]):
    arms: Arms
    move: Move
    smoothing: float

    @property
    def horizon(self) -> int:
        return self.move.steps

    def start(self, ask: Oracle, runs: Runs) -> Tensor:
        ball = runs.ball
        if self.move.start == "input":
            return ball.centre
        if self.move.start == "best":
            points = self.arms.best_points(runs)
            self.arms.best[runs.tag] *= 1.2  # a short run's estimate must not hide a long run's result
            return points
        known = -self.arms.best.view(-1, self.arms.each).amax(1)[runs.tag // self.arms.each, None]
        radius = known.nan_to_num(0, 0, 0)
        noise = torch.empty_like(ball.centre).normal_(generator=ask.generator) * ask.block.threat.space.span
        return ball.clip(ball.centre + ball.norm.project(noise, radius, ball.below, ball.above))

    def slope(self, ask: Oracle, runs: Runs, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The gradient, the margin as a column, and the logits."""
        progress, cooled = runs.step / max(1, self.move.steps - 1), self.cooled(runs)
        # However much blur a restart begins with, it ends with as little as any other run.
        first, last = min(self.smoothing * self.move.blur, MOST_BLUR), self.smoothing * min(1, self.move.blur)
        smoothing = first ** (1 - progress**2) * last ** (progress**2) * cooled ** (1 + progress)
        loss = self.arms.loss(min(1, self.move.blur * cooled + 0.01))
        gradient, _, _, logits = ask.gradient(runs, x, loss, smoothing)
        return gradient, self.arms.margin(logits, runs.goal).nan_to_num(-1e30)[:, None], logits

    def cooled(self, runs: Runs) -> float:
        """From 1 down to about two over the number of steps."""
        return min(1.0, 2 / self.move.steps) ** (runs.step / max(1, self.move.steps - 1))


class Point(NamedTuple):
    x: Tensor
    lead: Tensor  # how far past the boundary to aim, as a share of the step; it grows while steps fall short


@dataclass(frozen=True)
class Shrink(Descent[Point]):
    """Go part of the way to the linearised boundary's nearest point, and land just past the boundary."""

    rounded: bool = False  # ask about grid points only

    def init(self, ask: Oracle, runs: Runs) -> Point:
        return Point(self.start(ask, runs), torch.full_like(runs.radius, 0.03))

    def step(self, ask: Oracle, runs: Runs, state: Point) -> Point:
        ball, norm = runs.ball, runs.ball.norm
        x = ask.block.threat.space.snap(state.x) if self.rounded else state.x
        gradient, margin, logits = self.slope(ask, runs, x)
        change = x - ball.centre
        gained = total(gradient * change)
        if not self.rounded:
            size, stretch = norm.size(change), (1 - margin / gained.clamp_min(TINY)).clamp_min(0.5)[:, 0]
            # Extrapolation flatters, the more so under blur, so a point off the boundary pays for being so.
            estimate = size * (stretch + 0.7 * (stretch - 1).abs())
            trusted = (margin[:, 0] > 0) | (runs.step / self.move.steps >= 0.6)
            self.arms.keep(runs, x, -torch.where(trusted & (size > 0), estimate, math.inf), logits)

        share = self.move.rate * self.cooled(runs)
        lead = (state.lead * torch.where(margin > 0, 0.7, 1.6)).clamp(0.005, 1)
        held = state.x - ball.centre if self.rounded else change
        moved = held.lerp(norm.reach(gradient, gained - margin, ball.below, ball.above), share)
        if self.move.start == "best" or runs.step >= 2:
            past = gained.abs() * (lead * share + 1e-4) + 2 * ask.noise(logits)[:, None]
            short = past - margin - total(gradient * (moved - held))
            drawn_in = (short / total(gradient * moved).clamp_min(TINY)).clamp(-0.3, 0)
            # A linear model is not to be trusted further than the point already lies.
            further = norm.reach(
                gradient,
                short.minimum(gained.abs() + margin.abs() / 4 + past),
                ball.below - moved,
                ball.above - moved,
            )
            moved = further.addcmul_(moved, 1 + drawn_in)
        return Point(ball.clip(moved.add_(ball.centre)), lead)


class Choice(NamedTuple):
    x: Tensor
    values: Tensor  # the change that each value would get if chosen
    merit: Tensor  # of each value or pixel, smoothed over the steps
    chosen: Tensor  # how many
    fewest: Tensor  # with which this run has fooled


@dataclass(frozen=True)
class Thin(Descent[Choice]):
    """Under L0: change the values with the most merit, and one fewer after each success."""

    def init(self, ask: Oracle, runs: Runs) -> Choice:
        x, norm = self.start(ask, runs), runs.ball.norm
        assert isinstance(norm, L0)
        change = x - runs.ball.centre
        chosen = norm.per_pixel(change.abs()).sign()
        return Choice(x, change, chosen * 1.5, total(chosen), torch.full_like(runs.radius, math.inf))

    def step(self, ask: Oracle, runs: Runs, state: Choice) -> Choice:
        ball, norm = runs.ball, runs.ball.norm
        assert isinstance(norm, L0)
        gradient, margin, logits = self.slope(ask, runs, state.x)
        change = state.x - ball.centre
        size, gained = norm.size(change)[:, None], total(gradient * change)
        fewest = torch.where(margin > 0, state.fewest.minimum(size), state.fewest)
        lacking = (-margin * size / gained.clamp_min(TINY)).clamp_min(-0.5)
        estimate = torch.where(size > 0, size + lacking * torch.where(margin > 0, 1, 1.3), math.inf)
        self.arms.keep(runs, state.x, -estimate[:, 0], logits)

        linear = norm.size(norm.reach(gradient, gained - margin, ball.below, ball.above))[:, None]
        growing = torch.maximum(state.chosen + 1, linear.minimum(4 * state.chosen + 8))
        spare = (margin.clamp_min(0) * size / gained.clamp_min(TINY)).minimum(size) / 2
        count = torch.where(fewest.isfinite(), (fewest - 1 - spare.floor()).clamp_min(1), growing)
        count = torch.minimum(count, ball.radius)

        if runs.step == 0:
            values = torch.where(
                change != 0, change, room(gradient, ball.below, ball.above).copysign_(gradient)
            )
        else:
            values = torch.addcmul(state.values, gradient.sign(), ball.high - ball.low, value=0.5)
            values.clamp_(ball.below, ball.above)
        worth = norm.per_pixel(gradient * values)
        merit = torch.addcdiv(0.9 * state.merit, worth, worth.abs().amax(1, keepdim=True).clamp_min(TINY))
        chosen = norm.per_value(fill_best(merit, torch.ones_like(merit), count))
        return Choice(ball.clip(torch.addcmul(ball.centre, values, chosen)), values, merit, count, fewest)
