"""The decision boundary as a gradient shows it: a plane at some gap from the current point."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.goal import Goal, pick, without
from epsball.core.norms import TINY
from epsball.core.protocols import Oracle, Slope
from epsball.core.runs import Runs


class Plane(NamedTuple):
    """The points u with normal · (u - x) = gap."""

    normal: Tensor
    gap: Tensor  # [rows, 1]; negative once x is across
    margin: Tensor  # [rows, 1]: the goal's, at x
    rivals: Tensor  # [rows, k]: the wrong classes, nearest first


def gap(slope: Slope) -> Tensor:
    """[rows, 1]: how much the margin must still rise; 0 where the model gave no usable answer."""
    return -slope.margin[:, None].nan_to_num(0, 0, 0)


def likeliest_rivals(runs: Runs, count: int) -> Tensor:
    """[rows, k]: the wrong classes by clean score. A run with an aim has no use for any."""
    logits = runs.block.logits[runs.input].nan_to_num()
    count = min(count, logits.shape[1] - 1) if runs.goal.aim is None else 0
    return without(logits, runs.goal.label).topk(count).indices


def leads(logits: Tensor, goal: Goal) -> Tensor:
    """A loss of k columns, for a goal whose aim holds k classes a row."""
    assert goal.aim is not None
    return logits.gather(1, goal.aim) - pick(logits, goal.label)[:, None]


def nearest_plane(ask: Oracle, runs: Runs, x: Tensor, rivals: Tensor, count: int) -> Plane:
    """The nearest boundary with any of the first `count` rivals, each of which costs a backward pass."""
    if runs.goal.aim is not None:
        slope = ask.gradient(runs, x, losses.margin)
        return Plane(slope.gradient, -slope.loss[:, None].nan_to_num(0, 0, 0), slope.margin[:, None], rivals)
    asked = rivals[:, :count]
    slope = ask.gradient(replace(runs, goal=replace(runs.goal, aim=asked)), x, leads)
    distance = slope.loss.abs() / runs.ball.norm.dual(slope.gradient).clamp_min(TINY)
    order = distance.argsort(dim=1, stable=True)
    return Plane(
        slope.gradient[torch.arange(len(x), device=x.device), order[:, 0]],
        -slope.loss.gather(1, order[:, :1]).nan_to_num(0, 0, 0),
        slope.margin[:, None],
        torch.cat([asked.gather(1, order), rivals[:, count:]], 1),
    )
