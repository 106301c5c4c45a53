"""From scores: estimate each likely class's gradient from a few probes, and step as a white-box attack does.

The estimate is kept from step to step, and changed only as far as the new probes contradict it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.rows import dot, where
from epsball.core.norms import L0, L2, TINY, Linf, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs
from epsball.scheduler.blackbox.hope import Hope, recall
from epsball.scheduler.blackbox.replies import Replies
from epsball.scheduler.blackbox.sensitivity import Sensitivity

CLASSES = 10  # followed for each input
PROBES = 12
COST = PROBES + 1  # queries a step
PROBE_LENGTH = 0.25  # as a share of the change's; long enough to see past small bumps
MOST_STRETCH = 16
DRAW_POWER, EXPECT_POWER = 0.5, 0.7
MEMORY = 0.8


class Estimate(NamedTuple):
    x: Tensor
    best: Tensor  # the point with the least margin left
    classes: Tensor  # [rows, classes]: the goal's subject, then its likeliest rivals
    scores: Tensor  # of those classes at `x`
    slopes: Tensor  # [rows, classes, values]
    evidence: Tensor  # for `Sensitivity`
    radius: Tensor  # [rows, 1], as are the rest
    rate: Tensor  # the step, as a share of the radius
    stretch: Tensor  # of the probes; above 1 where shorter ones saw nothing
    gap: Tensor  # the least margin left, and its recent mean
    earlier: Tensor
    finished: Tensor


def lead(runs: Runs, scores: Tensor) -> Tensor:
    """[rows, 1]: the goal's margin, from the followed classes."""
    return runs.goal.sign * (scores[:, :1] - scores[:, 1:].amax(1, keepdim=True))


@dataclass(frozen=True, eq=False)
class Descent(Attack[Estimate]):
    access = "scores"

    steps: int
    checkpoint: Callable[[], None]
    sensitivity: Sensitivity
    replies: Replies
    hope: Hope

    @property
    def footprint(self) -> int:
        return PROBES

    def init(self, ask: Oracle, runs: Runs) -> Estimate:
        x, logits = runs.ball.centre, self.replies.filled(runs.block.logits[runs.input])
        first = logits.scatter(1, runs.goal.subject[:, None], torch.inf)
        classes = first.topk(min(CLASSES, logits.shape[1])).indices
        scores, ones = logits.gather(1, classes), torch.ones_like(runs.radius)
        radius = runs.radius
        if runs.block.threat.eps is None:
            norm, drastic = runs.ball.norm, self.sensitivity.extent
            typical = drastic.mean() if isinstance(norm, Linf) else drastic.norm()
            radius = ones * (2.0 if isinstance(norm, L0) else 0.01 * typical)
        slopes, gap = x.new_zeros((*classes.shape, x.shape[1])), -lead(runs, scores)
        return Estimate(x, x, classes, scores, slopes, slopes.clone(), radius, ones, ones, gap, gap, ones < 0)

    def step(self, ask: Oracle, runs: Runs, state: Estimate) -> Estimate:
        ball, shrinking = runs.ball, runs.block.threat.eps is None
        slopes, evidence, flat = self._probe(ask, runs, state)
        gradient = self._aim(runs, state, slopes)

        change, radius, rate, foreseen = (
            state.x - ball.centre,
            state.radius,
            state.rate,
            lead(runs, state.scores),
        )
        if shrinking:  # go to where the margin would be 0 on the line from the input
            outward = dot(gradient, change).clamp_min(TINY)
            factor = (1 - foreseen / outward).clamp(0.5, 2)
            least = 1 if isinstance(ball.norm, L0) else TINY
            radius = (radius * factor).clamp_min(least).minimum(ball.norm.size(self.sensitivity.extent))
            change, foreseen = change * factor, foreseen + outward * (factor - 1)
            rate = rate * (2 - 2 * runs.progress).clamp(0.1, 1)
        change = change + rate * self._stride(runs, radius, gradient)
        x = ball.clip(ball.centre + ball.norm.project(change, radius, ball.below, ball.above))
        scores = self._scores(ask, runs, state, x[:, None])[:, 0]
        slopes = self._corrected(slopes, (x - state.x)[:, None], (scores - state.scores)[:, None], doubt=1)

        reached = lead(runs, scores)
        rate = (state.rate * torch.where(reached > foreseen, 2, 0.5)).clamp(0.1, 2)
        stretch = (state.stretch * torch.where(flat, 2, 0.9)).clamp(1, MOST_STRETCH)
        gap, finished = state.gap.minimum(-reached), flat & (state.stretch == MOST_STRETCH)
        if shrinking:  # what has not crossed by now is better started from the other side
            finished |= (gap > 0) & (runs.progress > 0.3) & (runs.step > 8)
        else:
            finished |= self.hope.lost(runs, gap, state.earlier)
        if runs.step in (8, 32, 128):
            self.checkpoint()
        best, earlier = where(gap < state.gap, x, state.best), recall(runs, gap, state.earlier)
        return Estimate(
            x, best, state.classes, scores, slopes, evidence, radius, rate, stretch, gap, earlier, finished
        )

    def _scores(self, ask: Oracle, runs: Runs, state: Estimate, x: Tensor) -> Tensor:
        """[rows, points, classes]. An unusable reply reads as no change."""
        logits = self.replies.filled(ask.logits(runs, x))
        scores = logits.gather(2, state.classes[:, None].expand(-1, x.shape[1], -1))
        if logits.shape[2] > CLASSES:  # the last column stands for whichever other class is highest
            others = logits.scatter(2, state.classes[:, None, :-1].expand(-1, x.shape[1], -1), -torch.inf)
            scores[..., -1] = others.amax(2)
        return torch.where(scores.isfinite(), scores, state.scores[:, None])

    def _probe(self, ask: Oracle, runs: Runs, state: Estimate) -> tuple[Tensor, Tensor, Tensor]:
        """The new slopes and evidence, and where the scores were mostly flat."""
        probes = self.sensitivity.draw(ask.generator, len(runs), PROBES, DRAW_POWER)
        length = PROBE_LENGTH * state.stretch * self._length(runs, state.radius)
        points = runs.ball.clip(torch.addcmul(state.x[:, None], length[..., None], probes))
        rises = self._scores(ask, runs, state, points) - state.scores[:, None]
        flat = (rises == 0).all(2).float().mean(1, keepdim=True) >= 0.5
        # Curvature and the bounds shift all of a step's probes alike, so only their differences count.
        rises, moves = rises - rises.mean(1, keepdim=True), points.sub_(points.mean(1, keepdim=True))

        replies = (
            unit((rises - rises.mean(2, keepdim=True)).flatten(1)).view_as(rises) * rises[0].numel() ** 0.5
        )
        evidence = self.sensitivity.learn(state.evidence, replies.mT, probes, runs.step, MEMORY)
        return self._corrected(state.slopes, moves, rises, doubt=0.1), evidence, flat

    def _corrected(self, slopes: Tensor, moves: Tensor, rises: Tensor, doubt: float) -> Tensor:
        """The likeliest slopes under which `moves` give `rises`. `doubt` is their noise over their signal."""
        ways = self.sensitivity.expected(moves, EXPECT_POWER)
        gram = (moves @ ways.mT).double()
        diagonal = gram.diagonal(dim1=1, dim2=2)
        typical = diagonal.mean(1, keepdim=True)
        diagonal += torch.where(typical > TINY, doubt * typical, 1)
        surprise = rises - rises.mean(2, keepdim=True) - moves @ slopes.mT
        return slopes.baddbmm_(torch.linalg.solve(gram, surprise.double()).float().mT, ways)

    def _aim(self, runs: Runs, state: Estimate, slopes: Tensor) -> Tensor:
        """The gradient of the margin to the most promising rival, or of the target's lead over them all."""
        ball, rivals = runs.ball, state.scores[:, 1:]
        if runs.goal.targeted:
            return slopes[:, 0] - (rivals.softmax(1)[:, None] @ slopes[:, 1:])[:, 0]
        gradients, change = slopes[:, 1:] - slopes[:, :1], state.x - ball.centre
        if isinstance(ball.norm, Linf):
            low, high = ball.below.maximum(-state.radius), ball.above.minimum(state.radius)
            most, change = (gradients.abs() @ (high - low)[..., None])[..., 0] / 2, change - (high + low) / 2
        else:
            most = ball.norm.dual(gradients) * state.radius
            most = most * self.sensitivity.extent.mean() / 4 if isinstance(ball.norm, L0) else most
        gains = (most - (gradients @ change[..., None])[..., 0]) * state.rate.clamp_max(1)
        return gradients.take_along_dim((rivals + gains).argmax(1)[:, None, None], 1)[:, 0]

    def _length(self, runs: Runs, radius: Tensor) -> Tensor:
        """The L2 length of a typical change of this size."""
        norm, far = runs.ball.norm, self.sensitivity.extent.mean() / 2
        if isinstance(norm, Linf):
            return radius * math.sqrt(runs.block.threat.space.values)
        if isinstance(norm, L2):
            return radius
        return radius.sqrt() * far if isinstance(norm, L0) else (radius * far).sqrt().minimum(radius)

    def _stride(self, runs: Runs, radius: Tensor, gradient: Tensor) -> Tensor:
        norm, drastic = runs.ball.norm, self.sensitivity.extent
        if isinstance(norm, Linf | L2):
            return radius * norm.steepest(gradient)
        # Sparse changes take a few values far, so one step must be able to do that for the steepest.
        peak = gradient / gradient.abs().amax(1, keepdim=True).clamp_min(TINY)
        return peak * (2 * drastic if isinstance(norm, L0) else drastic.minimum(radius))
