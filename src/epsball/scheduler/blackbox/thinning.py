"""From labels, under L0: push the values that matter most to their bounds, then trade them for fewer."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.draws import uniform
from epsball.attacks.parts.rows import where
from epsball.core.norms import L0, TINY
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs


class Choice(NamedTuple):
    chosen: Tensor  # [rows, pixels], 1 where pushed
    push: Tensor  # [rows, values]
    worth: Tensor  # [rows, pixels]
    finished: Tensor


def highest(merit: Tensor, count: Tensor) -> Tensor:
    """1 at each row's `count` highest entries, and 0 elsewhere."""
    top = merit.topk(max(1, min(int(count.max()), merit.shape[1]))).indices
    taken = torch.arange(top.shape[1], device=top.device) < count
    return torch.zeros_like(merit).scatter_(1, top, taken.float())


@dataclass(frozen=True, eq=False)
class Thinning(Attack[Choice]):
    access = "labels"

    steps: int
    norm: L0
    normals: Tensor  # of the boundary, for each input of the block
    extent: Tensor

    def init(self, ask: Oracle, runs: Runs) -> Choice:
        ball, normal = runs.ball, self.normals[runs.input]
        push = (normal.sign() * self.extent).clamp(ball.below, ball.above)
        worth = self.norm.per_pixel(push * normal)
        chosen, lacking = torch.zeros_like(worth), torch.ones_like(runs.input, dtype=torch.bool)
        for power in range(worth.shape[1].bit_length() + 1):
            if len(rows := lacking.nonzero()[:, 0]):
                chosen[rows] = highest(worth[rows], torch.full_like(runs.radius[rows], 2**power))
                lacking[rows] = ~self._fools(ask, runs[rows], chosen[rows], push[rows])
        return Choice(chosen, push, worth / worth.amax(1, keepdim=True).clamp_min(TINY), lacking)

    def step(self, ask: Oracle, runs: Runs, state: Choice) -> Choice:
        count, luck = state.chosen.sum(1, keepdim=True), uniform(ask.generator, *state.worth.shape)
        # Mostly a swap or a drop of one, which can drift across a plateau; sometimes a larger trade.
        dropped = 1 + (uniform(ask.generator, len(runs), 1) ** 3 * (2 + count / 4)).floor()
        added = (dropped * (1.6 * uniform(ask.generator, len(runs), 1))).floor().minimum(dropped)
        chosen = state.chosen * (1 - highest(state.chosen * (1 + luck / (0.5 + state.worth)), dropped))
        chosen += highest((1 - state.chosen) * state.worth.square() / -luck.log(), added)
        chosen = chosen.clamp_max_(1)
        chosen = where(self._fools(ask, runs, chosen, state.push)[:, None], chosen, state.chosen)
        return state._replace(chosen=chosen, finished=state.finished | (chosen.sum(1) <= 1))

    def _fools(self, ask: Oracle, runs: Runs, chosen: Tensor, push: Tensor) -> Tensor:
        return ask.fooled(runs, runs.ball.clip(runs.ball.centre + self.norm.per_value(chosen) * push))
