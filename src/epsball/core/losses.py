"""Losses to raise. Each maps [rows, classes] logits and a goal to one number a row."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor

from epsball.core.goal import Goal, pick, without

Loss = Callable[[Tensor, Goal], Tensor]
LossName = Literal["ce", "margin", "dlr"]


def cross_entropy(logits: Tensor, goal: Goal) -> Tensor:
    """-log p(label), or log p(target)."""
    return goal.sign * pick(logits.log_softmax(-1), goal.subject)


def log_odds(logits: Tensor, goal: Goal) -> Tensor:
    """Rises and falls with cross-entropy and has its gradient's direction, but never underflows."""
    return goal.sign * (pick(logits, goal.subject) - without(logits, goal.subject).logsumexp(-1))


def margin(logits: Tensor, goal: Goal) -> Tensor:
    """The goal's margin or, for an untargeted run with an aim, that class's lead over the label."""
    if goal.aim is None or goal.targeted:
        return goal.margin(logits)
    return pick(logits, goal.aim) - pick(logits, goal.label)


def logit_ratio(logits: Tensor, goal: Goal) -> Tensor:
    """The margin over the spread of the top logits (DLR; Croce and Hein, 2020), given enough classes."""
    needed = 3 if goal.aim is None else 4
    if logits.shape[-1] < needed:
        return margin(logits, goal)
    top = logits.topk(needed).values
    return margin(logits, goal) / (top[..., 0] - top[..., 2:].mean(-1) + 1e-12)


LOSSES: dict[str, Loss] = {"ce": log_odds, "margin": margin, "dlr": logit_ratio}
