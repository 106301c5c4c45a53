"""Fast minimum-norm attack (Pintor et al., 2021): margin ascent, in a ball that tracks the boundary."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.annealing import cosine, hastened
from epsball.attacks.parts.tangent import gap
from epsball.core import losses
from epsball.core.norms import L0, NAMES, TINY, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

RATES = {"linf": 20.0}  # steps are measured in L2, and an L∞ ball is long in it


class Track(NamedTuple):
    x: Tensor
    radius: Tensor
    least: Tensor  # the smallest distance that has fooled
    fooled: Tensor  # at the last point
    progress: Tensor
    finished: Tensor


@dataclass(frozen=True)
class FMN(Attack[Track]):
    norms = NAMES
    minimises = True
    ends_unseen = True

    steps: int = 100
    rate: float | None = None  # the first step, in widths of the bounds; the last is a hundredth of it
    adjust: float = 0.05  # the paper's γ: the share by which the first steps change the radius

    def init(self, ask: Oracle, runs: Runs) -> Track:
        zero = torch.zeros_like(runs.radius)
        return Track(runs.ball.centre, zero, zero + torch.inf, zero.bool(), zero, zero.bool())

    def step(self, ask: Oracle, runs: Runs, state: Track) -> Track:
        ball, norm, span, done = runs.ball, runs.ball.norm, ask.block.threat.space.span, state.progress
        slope = ask.gradient(runs, state.x, losses.margin)
        gradient, fooled, change = slope.gradient, slope.margin[:, None] > 0, state.x - ball.centre
        distance = norm.size(change)[:, None]
        least = torch.where(fooled, torch.minimum(distance, state.least), state.least)

        move = state.radius * cosine(self.adjust, 0.001, done)
        counts = isinstance(norm, L0)
        if counts:
            move = move.floor().clamp_min(1)
        ahead = gap(slope) / (norm.dual(gradient)[:, None] * (span if counts else 1)).clamp_min(TINY)
        # A point far across comes halfway back at once; in small moves that could take the whole run.
        inward = torch.minimum(state.radius - move, least + torch.maximum(ahead / 2, -least / 4))
        # Until the boundary is found, go where the gradient puts it.
        outward = torch.where(least.isinf(), distance + torch.maximum(ahead, move), state.radius + move)
        radius = torch.where(fooled, inward, outward)
        radius = radius.clamp(int(counts), change.shape[1] * max(span, 1))

        size = span * (self.rate or RATES.get(norm.name, 3.0)) * cosine(1, 0.01, done)
        change.addcmul_(size, unit(gradient))
        x = norm.project(change, radius, ball.below, ball.above).add_(ball.centre)
        progress = hastened(runs, done, fooled != state.fooled)
        return Track(ball.clip(x), radius, least, fooled, progress, (progress >= 1) | (least <= int(counts)))
