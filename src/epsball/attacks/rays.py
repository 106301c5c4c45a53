"""RayS (Chen and Gu, 2020): flip blocks of a sign vector, and keep it if a shorter ray along it fools.

Each step is one query for every run, which either tries the run's next block or narrows its radius. That
keeps the batch full, where the paper's inner loop would leave most runs waiting.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.rows import where
from epsball.attacks.parts.starts import extent
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs


class Ray(NamedTuple):
    signs: Tensor
    radius: Tensor  # [rows, 1], as are the rest: the least known to fool, or at first the whole range
    clean: Tensor  # the other end of the bracket; equal to `radius` once that is settled
    size: Tensor  # of the blocks at this level
    first: Tensor  # where the next block begins


@dataclass(frozen=True)
class RayS(Attack[Ray]):
    access = "labels"
    norms = ("linf",)
    minimises = True
    can_target = False

    steps: int = 10_000
    tolerance: float = 0.002  # of the radius, as a share of it

    def init(self, ask: Oracle, runs: Runs) -> Ray:
        signs = torch.ones_like(runs.ball.centre)
        radius = torch.full_like(runs.radius, float(extent(runs.block).max()))
        whole = torch.full_like(runs.input[:, None], signs.shape[1])
        # A block that begins at the end flips nothing, so the first query is along all ones.
        return Ray(signs, radius, radius, 2 * whole, whole)

    def step(self, ask: Oracle, runs: Runs, state: Ray) -> Ray:
        ball, values = runs.ball, state.signs.shape[1]
        settled = state.radius * (1 - min(self.tolerance, 0.5))
        trying = state.clean >= settled
        places = torch.arange(values, device=trying.device, dtype=torch.float32)
        inside = (
            (state.size * trying / 2 - (places - (state.first + (state.size - 1) / 2)).abs_()).sign_().relu_()
        )
        signs = torch.addcmul(state.signs, inside, state.signs, value=-2)
        tried = torch.where(trying, settled, (state.clean + state.radius) / 2)
        fooled = ask.fooled(runs, ball.clip(torch.addcmul(ball.centre, tried, signs)))[:, None]

        clean = torch.where(trying, state.clean * ~fooled, torch.where(fooled, state.clean, tried))
        first = state.first + state.size * trying
        halved = torch.where(state.size > 1, (state.size + 1) // 2, values)
        size = torch.where(first >= values, halved, state.size)
        radius = torch.where(fooled, tried, state.radius)
        return Ray(where(fooled, signs, state.signs), radius, clean, size, first * (first < values))
