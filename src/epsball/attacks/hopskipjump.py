"""HopSkipJump (Chen et al., 2020): estimate the boundary's normal, step along it, and bisect back."""

import math
from dataclasses import dataclass

from torch import Tensor

from epsball.attacks.parts.bisection import Path, draw_in, ray
from epsball.attacks.parts.inward import AlongNormals, Edge, retreat
from epsball.attacks.parts.normal import estimate_normal, halvings_for
from epsball.attacks.parts.starts import Source
from epsball.core.norms import Linf
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs

MOST_PROBES = 10_000


def way_back(runs: Runs, x: Tensor) -> Path:
    """A straight line under L2; under L∞, `x` cut to ever smaller boxes."""
    ball = runs.ball
    if not isinstance(ball.norm, Linf):
        return ray(runs, x)
    change, size = x - ball.centre, ball.distance(x)[:, None]
    return lambda share: ball.clip(change.clamp(-share * size, share * size).add_(ball.centre))


@dataclass(frozen=True)
class HopSkipJump(AlongNormals):
    norms = ("l2", "linf")

    steps: int = 40
    probes: int = 50  # in the first step; they grow with the root of its number
    start: Source = "data"

    def step(self, ask: Oracle, runs: Runs, state: Edge) -> Edge:
        ball, root, halvings = runs.ball, math.sqrt(runs.step + 1), halvings_for(runs)
        normal = estimate_normal(
            ask, runs, state.x, min(int(self.probes * root), MOST_PROBES), keep=halvings + 3
        )
        stride = ball.distance(state.x)[:, None] / root * ball.norm.steepest(normal)
        x = retreat(ask, runs, state.x, lambda share: ball.clip(state.x + share * stride))
        return Edge(draw_in(ask, runs, x, halvings, way_back(runs, x)), ask.left(runs) < 2 * halvings)
