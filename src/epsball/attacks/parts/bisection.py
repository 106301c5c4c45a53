"""Finding the decision boundary along a path."""

from collections.abc import Callable

import torch
from torch import Tensor

from epsball.core.protocols import Oracle
from epsball.core.runs import Runs

Path = Callable[[Tensor], Tensor]  # from a [rows, 1] position to points within the bounds


def bisect(ask: Oracle, runs: Runs, path: Path, clean: Tensor, fooling: Tensor, halvings: int) -> Tensor:
    """Narrow a bracket of positions, and return its fooling end."""
    for _ in range(halvings):
        middle = (clean + fooling) / 2
        fooled = ask.fooled(runs, path(middle))[:, None]
        clean, fooling = torch.where(fooled, clean, middle), torch.where(fooled, middle, fooling)
    return fooling


def ray(runs: Runs, x: Tensor) -> Path:
    """From the input, at 0, through `x`, at 1."""
    ball = runs.ball
    change = x - ball.centre
    return lambda share: ball.clip(torch.addcmul(ball.centre, share, change))


def draw_in(ask: Oracle, runs: Runs, x: Tensor, halvings: int, path: Path | None = None) -> Tensor:
    """The boundary between the input and `x`, which fools, on a straight line unless a path is given."""
    path, ones = path or ray(runs, x), torch.ones_like(runs.radius)
    return path(bisect(ask, runs, path, 0 * ones, ones, halvings))
