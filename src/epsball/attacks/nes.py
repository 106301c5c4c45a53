"""NES (Ilyas et al., 2018): projected steps along a gradient estimated from pairs of opposite probes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.draws import gaussian
from epsball.attacks.parts.scoring import score
from epsball.attacks.parts.starts import extent
from epsball.core.losses import log_odds
from epsball.core.norms import unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

PLATEAU = 5  # steps without a gain, after which the rate is halved
LEAST_RATE = 1e-3


class Drift(NamedTuple):
    x: Tensor
    velocity: Tensor
    width: Tensor  # [rows, 1], as are the rest
    rate: Tensor
    highest: Tensor  # score since the rate last changed
    stalled: Tensor


@dataclass(frozen=True)
class NES(Attack[Drift]):
    access = "scores"

    steps: int = 200
    pairs: int = 25
    width: float = 1e-3  # of the probes, as a share of the range; it grows where they see no difference
    rate: float = 0.2  # the first step, as a share of the radius
    momentum: float = 0.9

    @property
    def footprint(self) -> int:
        return 2 * self.pairs

    def init(self, ask: Oracle, runs: Runs) -> Drift:
        x, ones = runs.ball.centre, torch.ones_like(runs.radius)
        width = self.width * extent(runs.block).mean() * ones
        return Drift(x, torch.zeros_like(x), width, self.rate * ones, -torch.inf * ones, 0 * ones)

    def step(self, ask: Oracle, runs: Runs, state: Drift) -> Drift:
        ball, noise = (
            runs.ball,
            gaussian(ask.generator, self.pairs, state.x.shape[1]),
        )  # one draw serves all runs
        probes = ball.clip(
            torch.addcmul(state.x[:, None], state.width[..., None], torch.cat([noise, -noise]))
        )
        ahead, behind = score(ask, runs, probes, log_odds).chunk(2, 1)
        rises = (ahead - behind).nan_to_num(0, 0, 0)
        velocity = torch.lerp(unit(rises @ noise), state.velocity, min(self.momentum, 0.99))
        x = ball.project(state.x + state.rate * ball.radius * ball.norm.steepest(velocity))

        reached, flat = score(ask, runs, x, log_odds)[:, None], ~rises.any(1, keepdim=True)
        stalled = (state.stalled + 1) * ((reached <= state.highest) & ~flat)
        slow = stalled >= PLATEAU
        rate = torch.where(slow, state.rate / 2, state.rate).clamp_min(LEAST_RATE)
        width = torch.where(flat & (state.width < ball.radius), 2 * state.width, state.width)
        highest = torch.where(slow, reached, reached.maximum(state.highest))
        return Drift(x, velocity, width, rate, highest, stalled * ~slow)
