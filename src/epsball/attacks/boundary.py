"""The Boundary attack (Brendel et al., 2018): a random walk along the boundary that keeps what is nearer."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.draws import gaussian
from epsball.attacks.parts.inward import first_edge
from epsball.attacks.parts.rows import dot, where
from epsball.attacks.parts.starts import Source
from epsball.core.norms import TINY, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

CHECK_EVERY = 10  # steps, after which the sideways move is also tried by itself
SIDEWAYS_RATE, INWARD_RATE = 0.4, 0.2  # the shares of successes that the two sizes are tuned to
CONVERGED = 1e-7


class Walker(NamedTuple):
    x: Tensor
    sideways: Tensor  # [rows, 1], as a share of the distance; so is `inward`
    inward: Tensor
    finished: Tensor


@dataclass(frozen=True)
class Boundary(Attack[Walker]):
    """The sizes adapt a little after every try, where the paper waits for a full record of tries."""

    access = "labels"
    norms = ("l2",)
    minimises = True

    steps: int = 25_000
    sideways: float = 0.05
    inward: float = 0.01
    start: Source = "data"

    def init(self, ask: Oracle, runs: Runs) -> Walker:
        (x, lacking), ones = first_edge(ask, runs, self.start), torch.ones_like(runs.radius)
        return Walker(x, self.sideways * ones, min(self.inward, 0.5) * ones, lacking)

    def step(self, ask: Oracle, runs: Runs, state: Walker) -> Walker:
        ball, change = runs.ball, state.x - runs.ball.centre
        squared = dot(change, change).clamp_min(TINY)
        # One draw serves all runs. Its part along each change is taken out by the weights below.
        noise = unit(gaussian(ask.generator, 1, change.shape[1]))
        along = change @ noise.T
        weight = state.sideways * squared.sqrt() / (1 - along.square() / squared).clamp_min(1e-6).sqrt()
        turned = torch.addcmul(change * (1 - weight * along / squared), weight, noise)
        on_sphere = ball.clip(torch.addcmul(ball.centre, (1 + state.sideways.square()).rsqrt(), turned))
        share = (
            (1 - state.inward) * squared.sqrt() / ball.distance(on_sphere)[:, None].clamp_min(TINY)
        ).clamp_max(1)
        candidate = ball.clip(ball.centre.lerp(on_sphere, share))

        fooled = ask.fooled(runs, candidate)[:, None]
        sideways, inward = state.sideways, state.inward * (0.15 * (fooled.float() - INWARD_RATE)).exp()
        if int(runs.step[0]) % CHECK_EVERY == 0:
            factor = (0.3 * (ask.fooled(runs, on_sphere)[:, None].float() - SIDEWAYS_RATE)).exp()
            sideways, inward = (sideways * factor).clamp_max(1), inward * factor
        return Walker(where(fooled, candidate, state.x), sideways, inward.clamp_max(0.5), inward < CONVERGED)
