"""The exact answer for a linear estimator. Its slopes are read through the whole pipeline, by asking it."""

import torch
from torch import Tensor

from epsball.core.goal import pick
from epsball.engine.oracle import BlockOracle
from epsball.scheduler.cells.edits import Columns, Edits
from epsball.scheduler.cells.linear import least_change

HELD = 2**22  # values at once


def solvable(ask: BlockOracle) -> bool:
    """A target must beat every other class at once, which is one plane only if there are two."""
    one_plane = not ask.block.goal.targeted or ask.block.logits.shape[1] == 2
    return one_plane and ask.access == "scores" and getattr(ask.meter.model, "shape", None) == "linear"


def solve(ask: BlockOracle, columns: Columns, inputs: Tensor) -> Tensor:
    """Offers each input's closest example to the ledger. Returns the inputs whose answer is not proved."""
    values = ask.block.threat.space.values
    able = ask.left(ask.block.runs(inputs)) > values
    size = max(1, HELD // (values * max(values, ask.block.logits.shape[1])))
    parts = inputs[able].split(size) if bool(able.any()) else ()
    return torch.cat([inputs[~able], *(part[~solve_part(ask, columns, part)] for part in parts)])


def solve_part(ask: BlockOracle, columns: Columns, inputs: Tensor) -> Tensor:
    runs, clean = ask.block.runs(inputs), ask.block.logits[inputs]
    ball, label, classes = runs.ball, runs.goal.label, clean.shape[1]
    slope = slopes(ask, inputs).double()  # [inputs, classes, values]
    below, above = (end.double()[:, None] for end in (ball.below, ball.above))
    value = columns.first.expand(len(inputs), classes, -1).clone()
    for at, values in enumerate(columns.choices, columns.numbers):
        value[..., at] += (slope * above)[..., values].argmax(2)
    room = torch.where(slope > 0, above, -below).gather(2, value)
    slope, steps = slope.gather(2, value), columns.steps.double()
    room = torch.where(steps > 0, (columns.inward(room.float()) / columns.steps).round() * steps, room)

    # A success must clear rounding noise, so aim just past the plane.
    wanted = (pick(clean, label)[:, None] - clean + 2 * ask.noise(clean)[:, None]).double()
    wanted = wanted.scatter(1, label[:, None], torch.inf)
    moves, proved = least_change(
        ball.norm, slope.abs().flatten(0, 1), room.flatten(0, 1), steps, wanted.view(-1, 1)
    )
    moves = moves.view_as(room).copysign(slope)
    size = ball.norm.size(moves).masked_fill_((moves * slope).sum(2) < wanted * (1 - 1e-6), torch.inf)
    distance, rival = size.min(1)
    edits = Edits(value, moves.float()).pick(rival)
    x = ball.clip(ball.centre + columns.change(edits, ball.centre.shape[1]))

    within = distance.isfinite() & ask.block.threat.admits(distance)
    confirmed = ~within
    confirmed[within] = ask.ledger.confirm(inputs[within], x[within])
    if len(rows := (~confirmed).nonzero()[:, 0]):  # rounding took a hair too much away
        confirmed[rows] = ask.ledger.confirm(inputs[rows], x[rows], 1e-3)
    return confirmed & proved.view(-1, classes).all(1)


def slopes(ask: BlockOracle, inputs: Tensor) -> Tensor:
    """Of each class's lead over the label. A long probe keeps the rounding of the reply small."""
    runs, clean = ask.block.runs(inputs), ask.block.logits[inputs]
    ball = runs.ball
    moves = torch.where(ball.above >= -ball.below, ball.above, ball.below)
    rows, values = moves.nonzero(as_tuple=True)
    probes = runs[rows]
    x = probes.ball.centre.scatter_add(1, values[:, None], moves[rows, values, None])
    change = ask.logits(probes, probes.ball.clip(x)) - clean[rows]
    slope = clean.new_zeros(*moves.shape, clean.shape[1])
    slope[rows, values] = (change - pick(change, probes.goal.label)[:, None]) / moves[rows, values, None]
    return slope.nan_to_num(0, 0, 0).transpose(1, 2)
