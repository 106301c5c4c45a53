"""SimBA (Guo et al., 2019): try a step each way along one basis vector after another, and keep what helps."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.cosines import cosines
from epsball.attacks.parts.draws import uniform
from epsball.attacks.parts.rows import where
from epsball.attacks.parts.starts import extent
from epsball.core.losses import log_odds
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

FIRST_BANDS = 4  # the lowest frequencies come first, then one more band at a time
BAND = 4  # frequencies along each axis, or a 32nd of them if that is more


class Trail(NamedTuple):
    x: Tensor
    score: Tensor
    order: Tensor  # of the basis vectors
    stride: Tensor
    finished: Tensor


@dataclass(frozen=True)
class SimBA(Attack[Trail]):
    access = "scores"
    norms = ("l2",)
    minimises = True

    steps: int = 10_000
    rate: float = 0.2  # the step, as a share of the range
    basis: Literal["dct", "pixels"] = "dct"  # on a table they are the same

    def init(self, ask: Oracle, runs: Runs) -> Trail:
        x, canvas = runs.ball.centre, Canvas.of(runs)
        turn = uniform(ask.generator, len(runs), *canvas)
        if self.basis == "dct":
            down, across = (torch.arange(side, device=x.device) for side in canvas[1:])
            width = max(BAND, max(canvas[1:]) // 32)
            turn += (torch.maximum(down[:, None], across) // width + 1 - FIRST_BANDS).clamp_min(0)
        order = turn.flatten(1).topk(min(self.steps, x.shape[1]), largest=False).indices
        clean = log_odds(runs.block.logits[runs.input], runs.goal)
        stride = (self.rate * extent(runs.block)).expand_as(x).gather(1, order)
        return Trail(x, clean, order, stride, torch.zeros_like(clean, dtype=torch.bool))

    def step(self, ask: Oracle, runs: Runs, state: Trail) -> Trail:
        turn = runs.step % state.order.shape[1]
        stride = state.stride[:, turn, None] * self._vector(runs, state.order[:, turn])
        x, best, fooled = self._try(ask, runs, state.x, state.score, -stride)
        rows = (best == state.score).nonzero()[:, 0]
        x[rows], best[rows], fooled[rows] = self._try(ask, runs[rows], x[rows], best[rows], stride[rows])
        return state._replace(x=x, score=best, finished=fooled & (runs.block.threat.eps is None))

    def _try(self, ask: Oracle, runs: Runs, x: Tensor, best: Tensor, stride: Tensor) -> tuple[Tensor, ...]:
        """The better of the two points, its score, and whether the new one fools."""
        ball = runs.ball
        tried = ball.clip(x + stride) if runs.block.threat.eps is None else ball.project(x + stride)
        logits = ask.logits(runs, tried)
        reached = log_odds(logits, runs.goal)
        better = reached > best
        return (
            where(better[:, None], tried, x),
            reached.where(better, best),
            runs.goal.margin(logits) > ask.noise(logits),
        )

    def _vector(self, runs: Runs, number: Tensor) -> Tensor:
        canvas, vector = Canvas.of(runs), torch.zeros_like(runs.ball.centre)
        if self.basis == "pixels" or canvas.is_table:
            return vector.scatter_(1, number[:, None], 1)
        down, across = (
            cosines(number // canvas.width % canvas.height, canvas.height),
            cosines(number % canvas.width, canvas.width),
        )
        vector.view(-1, *canvas)[torch.arange(len(runs)), number // canvas.cells] = (
            down[..., None] * across[:, None]
        )
        return vector
