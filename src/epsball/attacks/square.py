"""Square (Andriushchenko et al., 2020): random search that rewrites one window of the change at a time."""

import bisect
import functools
import math
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.draws import gaussian, signs, subsets, uniform
from epsball.attacks.parts.scoring import score
from epsball.core.norms import Linf, total, unit
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
SCHEDULE = 10_000  # the steps that `HALVINGS` is written for


class Scored(NamedTuple):
    x: Tensor
    score: Tensor
    pace: Tensor  # steps of the schedule for each step taken


@functools.lru_cache(64)
def twin_bumps(height: int, width: int) -> Tensor:
    """The paper's L2 pattern, of length 1: a peak above a trough or, on a line, beside it."""

    def bump(height: int, width: int) -> Tensor:
        down, across = ((torch.arange(side) - side // 2).abs() for side in (height, width))
        levels = torch.arange(max(height, width) // 2 + 1, 0, -1).pow(-2.0).cumsum(0).flip(0)
        values = levels[torch.maximum(down[:, None], across)]
        return values / values.norm()

    if height == 1 < width:
        return twin_bumps(width, 1).T
    pattern = torch.cat([bump(height // 2, width), -bump(height - height // 2, width)])
    return pattern / pattern.norm()


def patterns(height: int, width: int, generator: torch.Generator, *count: int) -> Tensor:
    """[*count, height * width]: the pattern either way round, with a random sign along the last count."""
    both = torch.stack([twin_bumps(height, width).flatten(), twin_bumps(width, height).T.flatten()])
    turned = uniform(generator, *count[:-1], 1).round_().long()
    return both.to(generator.device)[turned] * signs(generator, *count, 1)


@dataclass(frozen=True)
class Square(Attack[Scored]):
    access = "scores"

    steps: int = 5000
    share: float | None = None  # of the area in the first window; by default 0.3 under L∞ and 0.1 under L2
    rescale: bool = True  # fit the shrinking of the window to the budget; AutoAttack does not

    def resumed(self, points: Tensor) -> Resumed:
        """The same attack, going on from `points`, which has a row for each input of the block."""
        return Resumed(**asdict(self), points=points)

    def start(self, ask: Oracle, runs: Runs) -> Tensor:
        ball, canvas, rows = runs.ball, Canvas.of(runs), len(runs)
        if isinstance(ball.norm, Linf):  # vertical stripes
            change = signs(ask.generator, rows, canvas.channels, 1, canvas.width).expand(rows, *canvas)
            return ball.clip(ball.centre + ball.radius * change.flatten(1))
        height, width = max(1, canvas.height // 5), max(1, canvas.width // 5)
        down, across = math.ceil(canvas.height / height), math.ceil(canvas.width / width)
        tiles = patterns(height, width, ask.generator, rows, down, across, canvas.channels)
        change = tiles.unflatten(-1, (height, width)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        change = unit(change[:, :, : canvas.height, : canvas.width].flatten(1))
        return ball.project(ball.centre + ball.radius * change)

    def init(self, ask: Oracle, runs: Runs) -> Scored:
        x = self.start(ask, runs)
        length = torch.minimum(runs.horizon[:, 0], runs.step + ask.left(runs)).clamp_min(1)
        return Scored(x, score(ask, runs, x), SCHEDULE / length if self.rescale else torch.ones_like(length))

    def step(self, ask: Oracle, runs: Runs, state: Scored) -> Scored:
        linf = isinstance(runs.ball.norm, Linf)
        halvings = bisect.bisect_left(HALVINGS, int(runs.step * float(state.pace[0])))
        share = min(1.0, self.share or (0.3 if linf else 0.1)) / 2**halvings
        return (self._paint if linf else self._move_mass)(ask, runs, state, share)

    def _paint(self, ask: Oracle, runs: Runs, state: Scored, share: float) -> Scored:
        """Push a window to one side of the ball in each channel. It edits `state.x` in place, for speed."""
        canvas, rows = Canvas.of(runs), len(runs)
        if canvas.is_table:
            window = subsets(ask.generator, rows, canvas.channels, math.ceil(share * canvas.channels))[
                ..., None
            ]
        else:
            window = canvas.place(*canvas.window(share), rows, ask.generator)
        places = window.flatten(1)
        old, low, high = (each.gather(1, places).view_as(window) for each in (state.x, *runs.ball.box))
        up = uniform(ask.generator, rows, window.shape[1], 1).round_()
        unchanged = (low.lerp(high, up) - old).abs_().amax((1, 2), keepdim=True) == 0
        new = low.lerp(high, (up - unchanged.float()).abs_())

        tried = score(ask, runs, state.x.scatter_(1, places, new.flatten(1)))
        kept = old.lerp_(new, (tried > state.score).float()[:, None, None])
        return Scored(state.x.scatter_(1, places, kept.flatten(1)), tried.maximum(state.score), state.pace)

    def _move_mass(self, ask: Oracle, runs: Runs, state: Scored, share: float) -> Scored:
        """Empty one window into another, along with whatever part of the radius is unused."""
        ball, canvas, rows, generator = runs.ball, Canvas.of(runs), len(runs), ask.generator
        if canvas.is_table:
            count = math.ceil(share * canvas.channels)
            into, out_of = (subsets(generator, rows, canvas.channels, count)[:, None] for _ in range(2))
            pattern = unit(gaussian(generator, *into.shape))
        else:
            sides = zip(canvas.window(share), canvas[1:], strict=True)
            height, width = (min(max(side, 3) | 1, most) for side, most in sides)
            into, out_of = (canvas.place(height, width, rows, generator) for _ in range(2))
            pattern = patterns(height, width, generator, rows, canvas.channels)
        change = state.x - ball.centre

        def within(window: Tensor) -> Tensor:
            return change.gather(1, window.flatten(1)).view_as(window)

        direction = unit(pattern + unit(within(into)))
        unused = (ball.radius.square() - ball.norm.size(change)[:, None].square()).clamp_min(0)
        energy = total(within(out_of).square()) + unused[:, None] / into.shape[1]
        change.scatter_(1, out_of.flatten(1), 0)
        energy += total(within(into).square())
        change.scatter_(1, into.flatten(1), (direction * energy.sqrt()).flatten(1))
        x = ball.clip(torch.addcmul(ball.centre, ball.radius, unit(change)))

        tried = score(ask, runs, x)
        x = state.x.lerp(x, (tried > state.score).float()[:, None])
        return Scored(x, tried.maximum(state.score), state.pace)


@dataclass(frozen=True, eq=False)
class Resumed(Square):
    points: Tensor = field(kw_only=True)

    def start(self, ask: Oracle, runs: Runs) -> Tensor:
        return runs.ball.project(self.points[runs.input])
