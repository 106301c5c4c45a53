"""A short search without gradients, under any norm. It should lose to the gradients, unless they mislead."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.draws import signs, subsets
from epsball.core.norms import L0, TINY
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

TRIES = 6  # a step; several at once, since a call costs more than a row


class Found(NamedTuple):
    x: Tensor
    margin: Tensor


@dataclass(frozen=True)
class Grope(Attack[Found]):
    """Push random windows of `points`, a row for each run, to the ball's edge, and keep what helps."""

    access = "scores"

    points: Tensor
    steps: int = 6

    def init(self, ask: Oracle, runs: Runs) -> Found:
        x = runs.ball.project(self.points[runs.tag])
        return Found(x, runs.goal.margin(ask.logits(runs, x)).nan_to_num(-torch.inf))

    def step(self, ask: Oracle, runs: Runs, state: Found) -> Found:
        rows = torch.arange(len(runs), device=state.x.device)
        each = rows.repeat_interleave(TRIES)
        tries, canvas, share = runs[each], Canvas.of(runs), 0.5 ** (1 + runs.step)
        if canvas.is_table:
            window = subsets(
                ask.generator, len(tries), canvas.channels, max(1, round(share * canvas.channels))
            )[..., None]
        else:
            window = canvas.place(*canvas.window(share), len(tries), ask.generator)
        push = signs(ask.generator, *window.shape[:2], 1).expand_as(window).flatten(1)
        push = torch.zeros_like(tries.ball.centre).scatter_(1, window.flatten(1), push)
        ball = tries.ball
        reach = (
            ball.high - ball.low
            if isinstance(ball.norm, L0)
            else 2 * ball.radius / ball.norm.size(push)[:, None].clamp_min(TINY)
        )
        x = ball.project(state.x[each] + push * reach)
        margin, best = tries.goal.margin(ask.logits(tries, x)).nan_to_num(-torch.inf).view(-1, TRIES).max(1)
        better = margin > state.margin
        return Found(
            torch.where(better[:, None], x[rows * TRIES + best], state.x), margin.maximum(state.margin)
        )
