"""Examples made on substitutes alone, and the random changes that they are measured against."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from epsball.attacks.parts.views import Spread, is_picture
from epsball.attacks.pgd import TransferStep
from epsball.core.norms import L0, L1, room
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs
from epsball.core.space import Space
from epsball.core.table_space import TableSpace
from epsball.substitutes import sparse
from epsball.substitutes.networks import has_neighbours
from epsball.substitutes.panel import Panel

PHOTO = 96  # pixels a side, from which a classifier has learned to expect any framing


def default_step(space: Space, targeted: bool, steps: int | None = None, shifts: bool = True) -> TransferStep:
    """Reaching one chosen class takes several times the steps that leaving one does."""
    photo = is_picture(space.shape) and min(space.shape[1:]) >= PHOTO
    steps = steps or (120 if targeted and photo else 60 if targeted else 30)
    step = TransferStep(steps, rate=min(1, max(0.25, 2.5 / steps)), momentum=0.9, noise=1.0, smoothing=0.3)
    if not (shifts and has_neighbours(space.shape)):
        return step
    if photo:
        return replace(step, views=Spread(0.025, 1.4, 10, mirror=True))
    return replace(step, noise=1.75, views=Spread(0.04, 1.1, 8))


def craft(
    panel: Panel, runs: Runs, step: TransferStep, done: Callable[[float], None] | None = None
) -> Tensor:
    """A valid example for each run. `done` hears of the inputs' worth of work in each step."""
    threat = panel.block.threat
    search = {L0: sparse.toward_rivals, L1: sparse.frank_wolfe}.get(type(threat.norm), _steps)
    width, found = min(member.batch for member in panel.members), []
    for start in range(0, len(runs), width):
        part = runs[start : start + width]

        def tick(share: float, rows: int = len(part)) -> None:
            if done is not None:
                done(share * rows)

        x = valid(part, search(panel, part, step, tick))
        if isinstance(threat.space, TableSpace) and (whole := sparse.in_whole_units(part)) is not None:
            x = sparse.better(panel, part, x, valid(part, sparse.greedy(panel, whole, step)))
        found.append(x)
    return torch.cat(found)


def random_change(runs: Runs, generator: torch.Generator) -> Tensor:
    """As large as the threat allows, in a direction that owes nothing to any model."""
    return along(runs, torch.empty_like(runs.ball.centre).normal_(generator=generator))


def along(runs: Runs, direction: Tensor) -> Tensor:
    """The largest valid change that goes this way."""
    ball = runs.ball
    if isinstance(ball.norm, L0):  # so that no choice is lost on a value that is at its bound already
        direction = torch.where(room(direction, ball.below, ball.above) > 0, direction, -direction)
        x = sparse.with_best(ball, ball.centre, direction, direction.abs(), ball.radius)
    elif isinstance(ball.norm, L1):
        x = sparse.corner(ball, direction)
    else:
        x = ball.project(ball.centre + 2 * ball.radius * ball.norm.steepest(direction))
    return valid(runs, x)


def valid(runs: Runs, x: Tensor) -> Tensor:
    """A table reads very nearly a whole step as a whole one, which can take a point just out of the ball."""
    threat, ball = runs.block.threat, runs.ball
    snapped = threat.snap(ball, x)
    if not isinstance(threat.space, TableSpace):
        return snapped
    inside = threat.admits(ball.distance(snapped))[:, None]
    return torch.where(inside, snapped, threat.snap(ball, x.lerp(ball.centre, 0.01)))


def _steps(panel: Panel, runs: Runs, step: TransferStep, tick: Callable[[float], None]) -> Tensor:
    ask = cast(Oracle, panel)
    state = step.init(ask, runs)
    for _ in range(step.steps):
        state = step.step(ask, runs, state)
        tick(1 / step.steps)
    return state.x
