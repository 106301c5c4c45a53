"""Crafting where few values change: under L0 and L1, and among a table's categories."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from epsball.attacks.pgd import TransferStep
from epsball.core.ball import Ball
from epsball.core.goal import Goal, without
from epsball.core.losses import log_odds
from epsball.core.norms import L0, fill_best, room
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs
from epsball.substitutes.panel import Panel

RIVALS = 3
TRIES = 4  # of the values that an L0 step might change

Tick = Callable[[float], None]  # hears of a share of the work


def better(panel: Panel, runs: Runs, first: Tensor, second: Tensor) -> Tensor:
    wins = panel.loss(runs, second, log_odds) > panel.loss(runs, first, log_odds)
    return torch.where(wins[:, None], second, first)


def corner(ball: Ball, direction: Tensor) -> Tensor:
    """The point of an L1 ball that lies furthest along `direction`."""
    cap = room(direction, ball.below, ball.above)
    change = fill_best(direction.abs() * cap.sign(), cap, ball.radius) * cap
    return ball.project(ball.centre + change.copysign(direction))


def frank_wolfe(panel: Panel, runs: Runs, step: TransferStep, tick: Tick) -> Tensor:
    x = runs.ball.centre
    for turn in range(step.steps):
        x = x.lerp(corner(runs.ball, step.gradient(cast(Oracle, panel), runs, x)), 2 / (turn + 2))
        tick(1 / step.steps)
    return runs.ball.project(x)


def with_best(ball: Ball, x: Tensor, direction: Tensor, worth: Tensor, count: Tensor) -> Tensor:
    """`x`, with the `count` values or pixels of most worth moved all the way to a bound."""
    norm = ball.norm
    assert isinstance(norm, L0)
    cap = room(direction, ball.below, ball.above)
    worth = norm.per_pixel(worth * cap.sign())
    chosen = norm.per_value(fill_best(worth, worth.sign(), count) * worth.sign()) * cap > 0
    return torch.where(chosen, torch.where(direction > 0, ball.high, ball.low), x)


def greedy(panel: Panel, runs: Runs, step: TransferStep, tick: Tick = lambda share: None) -> Tensor:
    """Under L0, add a few values at a time. A slope says little of so long a move, so several are tried."""
    ball, norm, step = runs.ball, runs.ball.norm, replace(step, noise=0.0, views=None)
    assert isinstance(norm, L0)
    rounds = min(step.steps, int(ball.radius.max()))
    x = ball.centre
    for turn in range(rounds):
        gradient = step.gradient(cast(Oracle, panel), runs, x)
        worth = gradient.abs() * room(gradient, ball.below, ball.above)
        count = ((ball.radius - ball.distance(x)[:, None]) / (rounds - turn)).ceil()
        start, tried, best = x, x, panel.loss(runs, x, log_odds)
        for _ in range(TRIES):
            worth = worth * (norm.per_value(norm.per_pixel((tried - ball.centre).abs())) == 0)
            tried = with_best(ball, start, gradient, worth, count)
            loss = panel.loss(runs, tried, log_odds)
            x, best = torch.where((loss > best)[:, None], tried, x), torch.maximum(loss, best)
        tick(1 / rounds)
    return x


def toward_rivals(panel: Panel, runs: Runs, step: TransferStep, tick: Tick) -> Tensor:
    """A few values must all pull toward one class, so the nearest few are each tried as a target."""
    x = greedy(panel, runs, step, tick)
    logits = panel.members[0].logits(runs.input, runs.ball.centre)
    if runs.goal.targeted or logits.shape[1] <= RIVALS or logits.shape[1] < panel.classes:
        return x
    for aim in without(logits, runs.goal.label).topk(RIVALS).indices.T:
        x = better(panel, runs, x, greedy(panel, replace(runs, goal=Goal(runs.goal.label, aim, True)), step))
    return x


def in_whole_units(runs: Runs) -> Runs | None:
    """The part of a table's ball in which a few values move by a unit each, as a new category does.

    Small steps never get that far in any one value.
    """
    block, ball, norm = runs.block, runs.ball, runs.ball.norm.name
    count = ball.radius.square().floor() if norm == "l2" else ball.radius.floor()
    if block.bounds is None or norm not in ("l1", "l2") or not bool(count.any()):
        return None
    bounds = block.bounds[0].maximum(block.origin - 1), block.bounds[1].minimum(block.origin + 1)
    threat = replace(block.threat, norm=L0())
    return replace(runs, block=replace(block, threat=threat, bounds=bounds), radius=count)
