"""Starting points for the walk: the nearest inputs of other classes, from this block and earlier ones."""

import torch
from torch import Tensor

from epsball.attacks.parts.bisection import draw_in
from epsball.attacks.parts.starts import from_noise, nearest
from epsball.core.protocols import Oracle
from epsball.core.runs import Block, Runs
from epsball.engine.searching.ledger import winners

KEPT_VALUES = 2**23
MOST_TRIED = 8
HALVINGS = 5


class Gallery:
    """Inputs whose class the model has already named, so that choosing among them costs no query."""

    def __init__(self) -> None:
        self.points: Tensor | None = None
        self.classes = torch.zeros(0)

    def add(self, block: Block) -> None:
        """Of earlier blocks, one input of each class stays, since sorted data may show a class only once."""
        points, classes = block.origin, block.prediction
        if self.points is not None:
            kept = winners(self.classes, torch.zeros_like(self.classes))[
                -max(8, KEPT_VALUES // points.shape[1]) :
            ]
            points, classes = torch.cat([points, self.points[kept]]), torch.cat([classes, self.classes[kept]])
        self.points, self.classes = points, classes

    def start(self, ask: Oracle, runs: Runs) -> tuple[Tensor, Tensor]:
        """A point just past the boundary for each run, and whether there is one. Noise is the last resort."""
        ball = runs.ball
        x, found = ball.centre.clone(), torch.zeros_like(runs.input, dtype=torch.bool)
        if self.points is not None:
            count = max(1, min(MOST_TRIED, int(ask.left(runs).max()) // 60))
            numbers, exist = nearest(runs, self.points, self.classes, count)
            for number, exists in zip(numbers.T, exist.T, strict=True):
                # A rival start is worth a bisection only if it fools from nearer than the best so far.
                change = ball.clip(self.points[number]) - ball.centre
                share = (0.95 * (x - ball.centre).norm(dim=1) / change.norm(dim=1)).nan_to_num(1).clamp_max(1)
                tried = ball.clip(ball.centre + torch.where(found, share, 1)[:, None] * change)
                rows = exists.nonzero()[:, 0]
                rows = rows[ask.fooled(runs[rows], tried[rows])]
                x[rows], found[rows] = draw_in(ask, runs[rows], tried[rows], HALVINGS), True
        noisy, either = from_noise(ask, runs, x, found)
        rows = (either & ~found).nonzero()[:, 0]
        x[rows] = draw_in(ask, runs[rows], noisy[rows], HALVINGS)
        return x, either
