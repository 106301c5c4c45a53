"""ZOO (Chen et al., 2017): lower ‖change‖² + c · (margin left) by finite differences, a few at a time.

A large input is changed through a small one that is stretched over it, and refined as the steps go on.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.constant import Trial
from epsball.attacks.parts.draws import uniform
from epsball.attacks.parts.moments import MEAN_DECAY, SQUARE_DECAY
from epsball.attacks.parts.rows import dot
from epsball.attacks.parts.scoring import score
from epsball.attacks.parts.starts import extent
from epsball.core.losses import margin
from epsball.core.norms import TINY, total
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

REGIONS = 8  # along each axis; values are drawn more often where the change is already large
TOLERANCE = 0.1  # of the constant


class Coarse(NamedTuple):
    change: Tensor  # [rows, channels, height, width] in the reduced space, as are Adam's three
    mean: Tensor
    square: Tensor
    age: Tensor  # each value has its own number of Adam steps
    scale: Tensor  # the range of each value
    width: Tensor
    trial: Tensor
    finished: Tensor


def resized(planes: Tensor, height: int, width: int) -> Tensor:
    return (
        planes
        if planes.shape[2:] == (height, width)
        else F.interpolate(planes, (height, width), mode="bilinear")
    )


@dataclass(frozen=True)
class ZOO(Attack[Coarse]):
    access = "scores"
    norms = ("l2",)
    minimises = True

    steps: int = 100  # for each constant
    rounds: int = 5
    constant: float | None = None  # the first; by default twice what a linear model would need
    coordinates: int = 128  # a step
    rate: float = 0.1  # as a share of the range, as is `width`
    width: float = 1e-3  # of the differences; it grows where they see nothing
    side: int = 32  # the reduced space has at most this many cells squared
    refine_after: int = 2000  # steps until `side` doubles; it doubles again after five times as many

    @property
    def horizon(self) -> int:
        return self.steps * self.rounds

    @property
    def footprint(self) -> int:
        return 2 * self.coordinates

    def init(self, ask: Oracle, runs: Runs) -> Coarse:
        ones, canvas = torch.ones_like(runs.radius), Canvas.of(runs)
        trial = Trial.first(ones * (self.constant or 0)).pack()
        scale = extent(runs.block).reshape(1, *canvas).expand(len(runs), *canvas)
        blank = torch.zeros_like(scale)
        return self._reduced(
            runs, Coarse(blank, blank, blank, blank, scale, self.width * ones, trial, ones < 0), self.side
        )

    def step(self, ask: Oracle, runs: Runs, state: Coarse) -> Coarse:
        ball, canvas, taken = runs.ball, Canvas.of(runs), runs.step
        if taken in (self.refine_after, 5 * self.refine_after):
            state = self._reduced(runs, state, self.side * (2 if taken == self.refine_after else 4))
        x = ball.clip(ball.centre + resized(state.change, *canvas[1:]).flatten(1))
        reached, change = score(ask, runs, x, margin)[:, None], x - ball.centre
        left = (-reached).clamp(0, 1e30)

        drawn = self._draw(ask, state, canvas)
        scale = state.scale.flatten(1).gather(1, drawn)
        slopes, width = torch.zeros_like(scale), state.width.clone()
        # Where the point fools already the penalty is flat, and needs no query.
        if len(rows := (left[:, 0] > 0).nonzero()[:, 0]):
            widths = width[rows] * scale[rows]
            slopes[rows] = self._slopes(ask, runs[rows], x[rows], state.change.shape, drawn[rows], widths)
            width[rows] = (width[rows] * torch.where(slopes[rows].any(1, keepdim=True), 1, 4)).clamp_max(0.5)

        cells = state.change[0].numel()
        stretch = x.shape[1] / cells  # values that a cell covers
        trial = Trial.unpack(state.trial)
        steepness = dot(slopes, slopes) * cells / drawn.shape[1] / stretch
        linear = torch.where(steepness > 0, 4 * left / steepness.clamp_min(TINY), 0)
        guessing = (trial.rounds == 0) & (self.constant is None) | (trial.constant <= TINY)
        trial = trial._replace(constant=trial.constant.maximum(linear * guessing))

        old, mean, square, age = (each.flatten(1).gather(1, drawn) for each in state[:4])
        gradient = 2 * stretch * old - trial.constant * slopes
        mean, square = mean.lerp(gradient, 1 - MEAN_DECAY), square.lerp(gradient.square(), 1 - SQUARE_DECAY)
        age += 1
        move = mean / (1 - MEAN_DECAY**age) / (square / (1 - SQUARE_DECAY**age) + 1e-20).sqrt()
        # A value whose slope is tiny would swing by a whole step about an optimum much nearer than that.
        most = (gradient.abs() / (2 * stretch)).minimum(self.rate * scale * move.abs())
        for whole, part in zip(state, (old - move.sign() * most, mean, square, age), strict=False):
            whole.view(len(runs), -1).scatter_(1, drawn, part)
        if stretch == 1:
            state.change.view_as(x).clamp_(ball.below, ball.above)

        objective = total(change.square()) + trial.constant * left
        trial = trial.after(objective, reached, taken, self.steps, TOLERANCE)
        return state._replace(width=width, trial=trial.pack(), finished=trial.rounds >= self.rounds)

    def _reduced(self, runs: Runs, state: Coarse, side: int) -> Coarse:
        """The same change in a space of at most `side` squared cells, with Adam started afresh."""
        canvas = Canvas.of(runs)
        height = min(canvas.height, side)
        change, scale = (
            resized(each, height, min(canvas.width, side**2 // height))
            for each in (state.change, state.scale)
        )
        mean, square, age = (torch.zeros(change.shape, device=change.device) for _ in range(3))
        return state._replace(
            change=change.contiguous(), mean=mean, square=square, age=age, scale=scale.contiguous()
        )

    def _draw(self, ask: Oracle, state: Coarse, canvas: Canvas) -> Tensor:
        """[rows, coordinates] distinct values."""
        merit = uniform(ask.generator, *state.change.shape).log_()
        if state.change.shape[1:] != canvas:
            busy = F.interpolate(F.adaptive_max_pool2d(state.change.abs(), REGIONS), state.change.shape[2:])
            merit /= busy + 0.1 * busy.amax((1, 2, 3), keepdim=True) + TINY
        return merit.flatten(1).topk(min(self.coordinates, merit[0].numel()), sorted=False).indices

    def _slopes(
        self, ask: Oracle, runs: Runs, x: Tensor, shape: torch.Size, drawn: Tensor, widths: Tensor
    ) -> Tensor:
        """The margin's slope along each drawn value."""
        ball, canvas = runs.ball, Canvas.of(runs)
        both, steps = drawn.repeat(1, 2)[..., None], torch.cat([widths, -widths], 1)[..., None]
        if shape[1:] == canvas:  # only one value differs, so only that needs clipping
            low, high = (end.expand_as(x).gather(1, both[..., 0])[..., None] for end in (ball.low, ball.high))
            moved = (x.gather(1, both[..., 0])[..., None] + steps).clamp(low, high)
            probes = x[:, None].repeat(1, both.shape[1], 1).scatter_(2, both, moved)
            spans = torch.sub(*moved[..., 0].chunk(2, 1))
        else:
            spikes = x.new_zeros((*both.shape[:2], shape[1:].numel())).scatter_(2, both, steps)
            bumps = resized(spikes.view(-1, *shape[1:]), *canvas[1:]).view(len(x), both.shape[1], -1)
            probes, spans = ball.clip(bumps.add_(x[:, None])), 2 * widths
        return (torch.sub(*score(ask, runs, probes, margin).chunk(2, 1)) / spans).nan_to_num(0, 0, 0)
