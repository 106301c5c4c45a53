"""Estimating the decision boundary's normal from labels, at a point on it."""

import math

import torch
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.cosines import cosines
from epsball.attacks.parts.draws import gaussian
from epsball.core.norms import L2, unit
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs

AT_ONCE = 50  # probes a run
PROBE_LENGTH = 0.3  # as a share of the distance to the input


def halvings_for(runs: Runs) -> int:
    """Enough to put a point nearer to the boundary than a probe reaches across it."""
    return math.ceil(math.log2(4 * math.sqrt(runs.block.threat.space.values) / PROBE_LENGTH))


def noise(canvas: Canvas, count: int, generator: torch.Generator, reduction: int) -> Tensor:
    """[count, values] of length 1, from the lowest 1 / `reduction` of the frequencies along each axis."""
    if reduction == 1 or canvas.is_table:
        return unit(gaussian(generator, count, math.prod(canvas)))
    down, across = (
        cosines(
            torch.arange(min(math.ceil(side / reduction), 2**22 // side + 1), device=generator.device), side
        )
        for side in canvas[1:]
    )
    return unit(
        (down.T @ gaussian(generator, count, canvas.channels, len(down), len(across)) @ across).flatten(1)
    )


def estimate_normal(ask: Oracle, runs: Runs, x: Tensor, count: int, keep: int, reduction: int = 1) -> Tensor:
    """Unit normals toward the fooling side, from up to `count` probes that leave each run `keep` queries.

    All runs get the same probes. That costs none of them anything, and drawing is a large part of the work.
    """
    ball, canvas = runs.ball, Canvas.of(runs)
    length = PROBE_LENGTH * L2().size(x - ball.centre)[:, None, None]
    allowed = (ask.left(runs) - keep).clamp(1, count)
    # With sums of moves and of moves that fooled, the mean vote can be taken out at the end.
    sums, fooled = x.new_zeros((len(runs), 2, x.shape[1])), torch.zeros_like(runs.radius)
    asked = torch.zeros_like(allowed)
    while len(rows := (asked < allowed).nonzero()[:, 0]):
        part, size = runs[rows], min(AT_ONCE, int((allowed - asked)[rows].min()))
        centre = x[rows, None]
        points = part.ball.clip(
            torch.addcmul(centre, length[rows], noise(canvas, size, ask.generator, reduction))
        )
        votes = ask.fooled(part, points).float()
        sums[rows] += torch.stack([votes, torch.ones_like(votes)], 1) @ points.sub_(centre)
        fooled[rows] += votes.sum(1, keepdim=True)
        asked[rows] += size
    share = fooled / asked[:, None]
    agreed = (share == 0) | (share == 1)
    return unit(torch.where(agreed, (2 * share - 1) * sums[:, 1], sums[:, 0] - share * sums[:, 1]))
