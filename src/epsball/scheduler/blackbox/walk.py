"""From labels, or scores that say little more: slide along the decision boundary toward the input.

There is no bisection between steps. Each step scatters long probes around the current point. Which of
them fool gives the boundary's tilt, and how many do says whether to move in or out, so every query
teaches something, and bumps smaller than the probes do not trap the walk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.bisection import bisect, ray
from epsball.attacks.parts.scoring import for_points
from epsball.core.norms import L0, L1, L2, TINY, Linf, Norm, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs
from epsball.scheduler.blackbox.hope import Hope, recall
from epsball.scheduler.blackbox.replies import Replies
from epsball.scheduler.blackbox.sensitivity import Sensitivity

PROBES = 16
FIRST_LENGTH, LAST_LENGTH = 2.0, 0.4  # of the probes, as a share of the change's
DRAW_POWER, EXPECT_POWER = 0.8, 0.4
MEMORY = 0.95
TURN = 1.0  # the first step's weight against the normal so far
LANDING = 10  # queries to find the boundary at the end
# How far the normal is scaled beyond the ball before it is projected, at first and at last. The further,
# the more the change looks like the norm's optimum: all at the limit under L∞, and sparse under L1.
SHARPNESS = {"linf": (1.5, 8.0), "l1": (3.0, 30.0)}


class Place(NamedTuple):
    change: Tensor
    normal: Tensor  # of the boundary, as far as it is known
    evidence: Tensor  # for `Sensitivity`
    gain: Tensor  # [rows, 1], as are the rest: how far the radius moves for a lopsided vote
    drift: Tensor  # the radius's steady fall, as the direction improves
    vote: Tensor  # the last step's: 1 if all probes fooled, -1 if none did
    gap: Tensor  # the log of the least radius over the allowed one, and its recent mean
    earlier: Tensor
    finished: Tensor


@dataclass(frozen=True, eq=False)
class Walk(Attack[Place]):
    access = "labels"
    minimises = True

    steps: int
    starts: Tensor  # a point near the boundary for each input of the block
    checkpoint: Callable[[], None]  # keeps what has been found, in case the model stops answering
    sensitivity: Sensitivity
    replies: Replies | None
    hope: Hope
    spare: int  # queries to leave

    @property
    def footprint(self) -> int:
        return PROBES

    def init(self, ask: Oracle, runs: Runs) -> Place:
        x = self.starts[runs.input]
        left = (ask.left(runs) - self.spare - LANDING)[:, None]
        landings = LANDING / 2 * (left / PROBES / 4).clamp_min(1).log2()
        runs.horizon.copy_(runs.horizon.minimum(((left - landings) // PROBES).clamp_min(1)))
        change, zeros = x - runs.ball.centre, torch.zeros_like(runs.radius)
        gap = (self._norm(runs).size(change)[:, None] / runs.radius).clamp_min(TINY).log()
        return Place(
            change,
            unit(change),
            torch.zeros_like(x)[:, None],
            zeros + 0.05,
            zeros,
            zeros,
            gap,
            gap,
            zeros > 0,
        )

    def step(self, ask: Oracle, runs: Runs, state: Place) -> Place:
        ball, norm = runs.ball, self._norm(runs)
        tilt, vote, evidence = self._probe(ask, runs, state)
        turn = TURN * (runs.step + 1) ** -0.25 * ((1 - runs.progress) / 0.6).clamp(0.35, 1)
        normal = unit(state.normal + turn * (1 - 0.9 * vote.square()).sqrt() * tilt)

        # The gain grows while the votes keep leaning one way, and shrinks while they swing.
        gain = state.gain * (0.7 * vote * state.vote + 0.25 * (vote.abs() > 0.8) - 0.1).exp()
        gain = gain.clamp(0.003, 0.3)
        drift = 0.85 * state.drift + 0.3 * gain * vote
        before = norm.size(state.change)[:, None]
        radius = before * (-gain * vote - drift).exp()

        first, last = SHARPNESS.get(norm.name, (2.0, 2.0))
        size = normal.abs().mean(1) if isinstance(norm, Linf) else norm.size(normal)
        scale = (first + (last - first) * runs.progress) * radius / size[:, None].clamp_min(TINY)
        change = norm.project(scale * normal, radius, ball.below, ball.above)
        if isinstance(norm, L2):  # forget what the bounds block, which would come to outweigh the rest
            normal = unit(change)

        gap = state.gap.minimum((before / runs.radius).clamp_min(TINY).log())
        finished = ask.left(runs)[:, None] < self.spare + LANDING + PROBES
        self._land(ask, runs, change, (finished | (runs.step + 1 >= runs.horizon))[:, 0])
        if runs.block.threat.eps is not None and norm is ball.norm:  # the last, short probes gain a tenth
            finished |= self.hope.lost(runs, gap - 0.1, state.earlier - 0.1)
        return Place(
            change, normal, evidence, gain, drift, vote, gap, recall(runs, gap, state.earlier), finished
        )

    def _norm(self, runs: Runs) -> Norm:
        """A count has no slope to follow, so L1 stands in for L0."""
        return L1() if isinstance(runs.ball.norm, L0) else runs.ball.norm

    def _probe(self, ask: Oracle, runs: Runs, state: Place) -> tuple[Tensor, Tensor, Tensor]:
        """Which way the true normal lies from the known one; the vote; and the new evidence."""
        ball, known = runs.ball, state.normal[:, None]
        probes = self.sensitivity.draw(ask.generator, len(runs), PROBES, DRAW_POWER)
        sideways = torch.baddbmm(
            probes, probes @ known.mT, known, alpha=-1
        )  # the known part would drown the rest
        length = (
            L2().size(state.change)[:, None] * FIRST_LENGTH * (LAST_LENGTH / FIRST_LENGTH) ** runs.progress
        )
        logits = ask.logits(
            runs, ball.clip(torch.addcmul((ball.centre + state.change)[:, None], length[..., None], sideways))
        )
        logits = logits if self.replies is None else self.replies.filled(logits)
        margins = for_points(runs, PROBES).margin(logits).nan_to_num(0)
        vote = (margins > 0).float().mean(1, keepdim=True) * 2 - 1

        limit = 2 * margins.abs().median(1, keepdim=True).values  # labels give margins of ±1
        replies = margins.clamp(-limit, limit)
        replies = unit(replies - replies.mean(1, keepdim=True))[:, None] * PROBES**0.5
        evidence = self.sensitivity.learn(state.evidence, replies, probes, runs.step, MEMORY)
        return unit(self.sensitivity.expected((replies @ sideways)[:, 0], EXPECT_POWER)), vote, evidence

    def _land(self, ask: Oracle, runs: Runs, change: Tensor, last: Tensor) -> None:
        """The walk only hovers near the boundary, so ask about the point itself now and then."""
        ball, taken = runs.ball, runs.step + 1
        x = ball.centre + change
        if runs.block.threat.eps is not None and not isinstance(ball.norm, L0):
            if len(near := (ball.distance(x) < 1.15 * ball.radius[:, 0]).nonzero()[:, 0]):
                part = runs[near]
                full = change[near] * (part.radius / ball.distance(x)[near, None]).clamp_min(1)
                ask.fooled(part, part.ball.project(part.ball.centre + full))
            return
        due = taken >= 4 and taken & (taken - 1) == 0
        for rows, halvings in ((last, LANDING), (~last & due, LANDING // 2)):
            if bool(rows.any()):
                part = runs[rows]
                ones = torch.ones_like(part.radius)
                bisect(ask, part, ray(part, x[rows]), 0.6 * ones, 1.6 * ones, halvings)
        if due and taken.bit_length() % 2:
            self.checkpoint()
