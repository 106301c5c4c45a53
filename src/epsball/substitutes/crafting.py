"""Examples made on substitutes alone, and the random changes that they are measured against."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from epsball.attacks.parts.views import Spread, is_picture
from epsball.attacks.pgd import TransferStep
from epsball.core.ball import Ball
from epsball.core.losses import log_odds
from epsball.core.norms import L0, L1, fill_best, room
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs
from epsball.core.space import Space
from epsball.core.table_space import TableSpace
from epsball.core.threat import Threat
from epsball.substitutes.networks import has_neighbours
from epsball.substitutes.panel import Panel

PHOTO = 96  # pixels a side, from which a classifier has learned to expect any framing
TRIES = 4  # of the values that an L0 step might change


def default_step(space: Space, targeted: bool, steps: int | None = None) -> TransferStep:
    """Reaching one chosen class takes several times the steps that leaving one does."""
    photo = is_picture(space.shape) and min(space.shape[1:]) >= PHOTO
    steps = steps or (120 if targeted and photo else 60 if targeted else 30)
    step = TransferStep(steps, rate=min(1, max(0.25, 2.5 / steps)), momentum=0.9, noise=1.0, smoothing=0.3)
    if photo:
        return replace(step, views=Spread(0.025, 1.4, 10, mirror=True))
    return replace(step, noise=1.75, views=Spread(0.04, 1.1, 8)) if has_neighbours(space.shape) else step


def craft(panel: Panel, runs: Runs, step: TransferStep, done: Callable[[float], None] | None = None) -> Tensor:
    """A valid example for each run. `done` hears of the inputs' worth of work in each step."""
    search = {L0: _greedy, L1: _frank_wolfe}.get(type(panel.block.threat.norm), _steps)
    width, found = min(member.batch for member in panel.members), []
    for start in range(0, len(runs), width):
        part = runs[start : start + width]

        def tick(share: float, rows: int = len(part)) -> None:
            if done is not None:
                done(share * rows)

        found.append(valid(panel.block.threat, part.ball, search(panel, part, step, tick)))
    return torch.cat(found)


def random_change(runs: Runs, generator: torch.Generator) -> Tensor:
    """As large as the threat allows, in a direction that owes nothing to any model."""
    return along(runs, torch.empty_like(runs.ball.centre).normal_(generator=generator))


def along(runs: Runs, direction: Tensor) -> Tensor:
    """The largest valid change that goes this way."""
    ball = runs.ball
    if isinstance(ball.norm, L0):  # so that no choice is lost on a value that is at its bound already
        direction = torch.where(room(direction, ball.below, ball.above) > 0, direction, -direction)
        x = _with_best(ball, ball.centre, direction, direction.abs(), ball.radius)
    elif isinstance(ball.norm, L1):
        x = _corner(ball, direction)
    else:
        x = ball.project(ball.centre + 2 * ball.radius * ball.norm.steepest(direction))
    return valid(runs.block.threat, ball, x)


def valid(threat: Threat, ball: Ball, x: Tensor) -> Tensor:
    snapped = threat.snap(ball, x)
    if isinstance(threat.space, TableSpace):  # the nearest whole numbers may lie outside the ball
        inside = threat.admits(ball.distance(snapped))[:, None]
        return torch.where(inside, snapped, threat.space.nearest(ball, x, inward=True))
    return snapped


def _steps(panel: Panel, runs: Runs, step: TransferStep, tick: Callable[[float], None]) -> Tensor:
    ask = cast(Oracle, panel)
    state = step.init(ask, runs)
    for _ in range(step.steps):
        state = step.step(ask, runs, state)
        tick(1 / step.steps)
    return state.x


def _corner(ball: Ball, direction: Tensor) -> Tensor:
    """The point of an L1 ball that lies furthest along `direction`."""
    cap = room(direction, ball.below, ball.above)
    change = fill_best(direction.abs() * cap.sign(), cap, ball.radius) * cap
    return ball.project(ball.centre + change.copysign(direction))


def _frank_wolfe(panel: Panel, runs: Runs, step: TransferStep, tick: Callable[[float], None]) -> Tensor:
    x = runs.ball.centre
    for turn in range(step.steps):
        x = x.lerp(_corner(runs.ball, step.gradient(cast(Oracle, panel), runs, x)), 2 / (turn + 2))
        tick(1 / step.steps)
    return runs.ball.project(x)


def _with_best(ball: Ball, x: Tensor, direction: Tensor, worth: Tensor, count: Tensor) -> Tensor:
    """`x`, with the `count` values or pixels of most worth moved all the way to a bound."""
    norm = ball.norm
    assert isinstance(norm, L0)
    cap = room(direction, ball.below, ball.above)
    worth = norm.per_pixel(worth * cap.sign())
    chosen = norm.per_value(fill_best(worth, worth.sign(), count)) * cap > 0
    return torch.where(chosen, torch.where(direction > 0, ball.high, ball.low), x)


def _greedy(panel: Panel, runs: Runs, step: TransferStep, tick: Callable[[float], None]) -> Tensor:
    """Under L0, add a few values at a time. A slope says little of so long a move, so several are tried."""
    ball, norm, step = runs.ball, runs.ball.norm, replace(step, noise=0.0)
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
            tried = _with_best(ball, start, gradient, worth, count)
            loss = panel.loss(runs, tried, log_odds)
            x, best = torch.where((loss > best)[:, None], tried, x), torch.maximum(loss, best)
        tick(1 / rounds)
    return x
