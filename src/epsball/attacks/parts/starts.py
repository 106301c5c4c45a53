"""Points that fool the model, however far away, for attacks that work inward from one."""

from typing import Literal

import torch
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.draws import gaussian
from epsball.core.protocols import Oracle
from epsball.core.runs import Block, Runs

Source = Literal["data", "noise"]
NOISE_TRIES = 200
NOISE_SCALES = 10  # each 1.6 times the last, up to twice the extent; then they repeat


def extent(block: Block) -> Tensor:
    """[1, values]: a drastic change of each value. Wide bounds say nothing, so the data caps it."""
    space, (least, most) = block.threat.space, block.origin.aminmax()
    widths = (space.high - space.low).clamp_max(4 * float(max(-least, most)) or 1.0).expand(1, space.values)
    return widths if block.bounds is None else widths * (block.bounds[1] > block.bounds[0]).any(0)


def nearest(runs: Runs, points: Tensor, classes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The nearest of `points` whose class meets each run's goal: [rows, count] numbers, and which exist."""
    meets = runs.goal.met(classes[:, None]).T
    distances = torch.cdist(runs.ball.centre, points).masked_fill_(~meets, torch.inf)
    least, numbers = distances.topk(min(count, len(points)), largest=False)
    return numbers, least.isfinite()


def from_noise(ask: Oracle, runs: Runs, x: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
    """Fill in the rows not yet `found` with ever louder noise, on at most half of their queries."""
    canvas, scale, floor = Canvas.of(runs), extent(runs.block), ask.left(runs) // 2
    x, found = x.clone(), found.clone()
    for turn in range(NOISE_TRIES):
        rows = (~found & (ask.left(runs) > floor)).nonzero()[:, 0]
        if not len(rows):
            break
        part, (cycle, level) = runs[rows], divmod(turn, NOISE_SCALES)
        # White noise leads to few classes, so later cycles try coarser grains.
        grain = [max(1, side >> cycle % 6) for side in canvas[1:]]
        noise = gaussian(ask.generator, len(rows), canvas.channels, *grain)
        noise = torch.nn.functional.interpolate(noise, canvas[1:]).flatten(1)
        x[rows] = tried = part.ball.clip(
            part.ball.centre + 2 * 1.6 ** (level + 1 - NOISE_SCALES) * scale * noise
        )
        found[rows] = ask.fooled(part, tried)
    return x, found


def find_start(ask: Oracle, runs: Runs, source: Source) -> tuple[Tensor, Tensor]:
    """A fooling point for each run, and whether there is one. Noise stands in where the data has none."""
    block, x = runs.block, runs.ball.centre
    found = torch.zeros_like(runs.input, dtype=torch.bool)
    if source == "data":
        numbers, exist = nearest(runs, block.origin, block.prediction, 1)
        x, found = runs.ball.clip(block.origin[numbers[:, 0]]), exist[:, 0]
        rows = found.nonzero()[:, 0]
        found[rows] = ask.fooled(runs[rows], x[rows])  # so that the oracle has an example from the outset
    return from_noise(ask, runs, x, found)
