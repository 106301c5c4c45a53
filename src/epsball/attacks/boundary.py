"""The Boundary attack (Brendel et al., 2018): a random walk along the boundary that keeps what is nearer."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.draws import gaussian
from epsball.attacks.parts.inward import first_edge
from epsball.attacks.parts.rows import where
from epsball.attacks.parts.starts import Source
from epsball.core.norms import TINY, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

CHECK_EVERY = 10  # proposals, after which a sideways move is also tried by itself
SIDEWAYS_RATE, INWARD_RATE = 0.4, 0.2  # the shares of successes that the two sizes are tuned to
SPREAD = 6.0  # between the least and the most inward of a step's proposals
CONVERGED = 1e-7


class Walker(NamedTuple):
    x: Tensor
    sideways: Tensor  # [rows, 1], as a share of the distance; so is `inward`
    inward: Tensor
    finished: Tensor


@dataclass(frozen=True)
class Boundary(Attack[Walker]):
    """The sizes adapt a little after every try, where the paper waits for a full record of tries.

    A step makes several proposals, since a call of the model costs far more than one more row in it.
    They go inward by different amounts, and the nearest that fools is kept.
    """

    access = "labels"
    norms = ("l2",)
    minimises = True

    steps: int = 5000
    proposals: int = 5
    sideways: float = 0.05
    inward: float = 0.01
    start: Source = "data"

    @property
    def footprint(self) -> int:
        return self.proposals

    def init(self, ask: Oracle, runs: Runs) -> Walker:
        (x, lacking), ones = first_edge(ask, runs, self.start), torch.ones_like(runs.radius)
        return Walker(x, self.sideways * ones, min(self.inward, 0.5) * ones, lacking)

    def step(self, ask: Oracle, runs: Runs, state: Walker) -> Walker:
        ball, count, change = runs.ball, self.proposals, state.x - runs.ball.centre
        distance = ball.norm.size(change)[:, None].clamp_min(TINY)
        # One draw serves all runs. Its part along each change is taken out by the weights below.
        noise = unit(gaussian(ask.generator, count, change.shape[1]))
        along = change @ noise.T / distance
        shrink = (1 + state.sideways.square()).rsqrt()
        weight = shrink * state.sideways * (1 - along.square()).clamp_min(1e-6).rsqrt()
        on_sphere = (change[:, None] * (shrink - weight * along)[..., None]).addcmul_(
            (weight * distance)[..., None], noise
        )
        on_sphere.clamp_(ball.below[:, None], ball.above[:, None])
        inward = state.inward * SPREAD ** (torch.arange(count, device=noise.device) / count - 0.5)
        share = (
            (1 - inward.clamp_max(0.9)) * distance / ball.norm.size(on_sphere).clamp_min(TINY)
        ).clamp_max(1)

        moves = on_sphere * share[..., None]
        if checking := runs.step % max(1, CHECK_EVERY // count) == 0:
            moves = torch.cat([moves, on_sphere[:, :1]], 1)
        points = ball.clip(moves.add_(ball.centre[:, None]))
        fooled = ask.fooled(runs, points).float()
        gain, nearest = (fooled[:, :count] * inward).max(1, keepdim=True)
        x = where(gain > 0, points[torch.arange(len(runs)), nearest[:, 0]], state.x)

        factor = (0.3 * checking * (fooled[:, -1:] - SIDEWAYS_RATE)).exp()
        inward = state.inward * factor * (0.15 * (fooled[:, :count] - INWARD_RATE).sum(1, keepdim=True)).exp()
        return Walker(x, (state.sideways * factor).clamp_max(1), inward.clamp(max=0.5), inward < CONVERGED)
