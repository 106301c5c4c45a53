"""The number that attacks from scores raise."""

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.losses import Loss
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs


def score(ask: Oracle, runs: Runs, x: Tensor, loss: Loss | None = None) -> Tensor:
    """The loss at one point a row or several; -inf where there was no usable reply.

    By default it is the margin or, toward a target, the log-odds: a margin would fight one rival at a time.
    """
    loss = loss or (losses.log_odds if runs.goal.targeted else losses.margin)
    logits, goal = ask.logits(runs, x), runs.goal
    if x.ndim == 3:
        goal = goal[torch.arange(len(runs), device=x.device)[:, None].expand(x.shape[:2])]
    return loss(logits, goal).nan_to_num(-torch.inf, neginf=-torch.inf)
