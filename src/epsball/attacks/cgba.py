"""CGBA (Reza et al., 2023): search for the boundary along an arc in the plane of its normal.

Toward a target the boundary is more curved, and the paper's CGBA-H is used.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from epsball.attacks.parts.bisection import Path, bisect, draw_in
from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.inward import AlongNormals, Edge, retreat
from epsball.attacks.parts.normal import estimate_normal, halvings_for
from epsball.attacks.parts.rows import dot, where
from epsball.attacks.parts.starts import Source
from epsball.core.norms import unit
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs

LARGE = 64 * 64  # cells; a larger input is probed at low frequencies only


def arc(runs: Runs, x: Tensor, sideways: Tensor) -> Path:
    """The half circle from `x`, at angle 0, to the input, at a right angle."""
    ball = runs.ball
    change = x - ball.centre
    across = ball.distance(x)[:, None] * sideways
    return lambda angle: ball.clip(ball.centre + angle.cos() * (angle.cos() * change + angle.sin() * across))


@dataclass(frozen=True)
class CGBA(AlongNormals):
    norms = ("l2",)

    steps: int = 60
    probes: int = 30  # in the first step; they grow with the root of its number
    reduction: int | None = None  # probe the lowest 1 / reduction of the frequencies; by default 4 if large
    start: Source = "data"

    def step(self, ask: Oracle, runs: Runs, state: Edge) -> Edge:
        halvings, count = halvings_for(runs), int(self.probes * math.sqrt(runs.step + 1))
        reduction = self.reduction or (4 if Canvas.of(runs).cells > LARGE else 1)
        normal = estimate_normal(ask, runs, state.x, count, halvings + 3, reduction)
        outward = unit(state.x - runs.ball.centre)
        along = dot(normal, outward)
        path = arc(runs, state.x, unit(normal - along * outward))

        if runs.goal.targeted:
            widest = along.clamp(0, 1).acos() / 2
            x = draw_in(ask, runs, retreat(ask, runs, state.x, lambda share: path(share * widest)), halvings)
        else:  # halving from a right angle tries the paper's 45°, 67.5°, … and then bisects
            zero = torch.zeros_like(along)
            angle = bisect(ask, runs, path, zero + math.pi / 2, zero, halvings)
            x = where(angle > 0, path(angle), state.x)
        return Edge(x, ask.left(runs) < 2 * halvings)
