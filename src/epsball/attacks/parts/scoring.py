"""The number that attacks from scores raise."""

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.goal import Goal
from epsball.core.losses import Loss
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs


def for_points(runs: Runs, points: int) -> Goal:
    """The goal, shaped for [rows, points, classes] logits."""
    return runs.goal[torch.arange(len(runs), device=runs.input.device)[:, None].expand(-1, points)]


def score(ask: Oracle, runs: Runs, x: Tensor, loss: Loss | None = None) -> Tensor:
    """The loss at one point a row or several; -inf where there was no usable reply.

    By default it is the margin or, toward a target, the log-odds: a margin would fight one rival at a time.
    """
    loss = loss or (losses.log_odds if runs.goal.targeted else losses.margin)
    goal = runs.goal if x.ndim == 2 else for_points(runs, x.shape[1])
    return loss(ask.logits(runs, x), goal).nan_to_num(-torch.inf, neginf=-torch.inf)
