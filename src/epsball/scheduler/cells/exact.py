"""The exact answer for a linear estimator. Its slopes are read through the whole pipeline, by asking it."""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.goal import pick
from epsball.engine.searching.oracle import BlockOracle
from epsball.scheduler.cells.edits import Columns, Edits
from epsball.scheduler.cells.linear import least_change

HELD = 2**22  # values at once


def solvable(ask: BlockOracle) -> bool:
    """A target must beat every other class at once, which is one plane only if there are two."""
    one_plane = not ask.block.goal.targeted or ask.block.logits.shape[1] == 2
    return one_plane and ask.access == "scores" and getattr(ask.meter.model, "shape", None) == "linear"


class Probes(NamedTuple):
    """A number has the same slope for all inputs, so one measures it. Each measures its own categories."""

    rows: Tensor  # places among the inputs
    values: Tensor
    moves: Tensor

    @classmethod
    def plan(cls, ask: BlockOracle, columns: Columns, inputs: Tensor) -> Probes:
        ball, numbers = ask.block.runs(inputs).ball, columns.numbers
        moves = torch.where(ball.above >= -ball.below, ball.above, ball.below)
        # A long probe keeps the rounding of the reply small. Among the long ones, inputs take turns.
        length = moves[:, :numbers].abs()
        turn = (torch.arange(len(inputs))[:, None] - torch.arange(numbers)) % len(inputs)
        chosen = turn.masked_fill_(length < length.amax(0) / 2, len(inputs)).argmin(0, keepdim=True)
        moves[:, :numbers] *= torch.zeros_like(length).scatter_(0, chosen, 1)
        rows, values = moves.nonzero(as_tuple=True)
        return cls(rows, values, moves[rows, values])

    def rises(self, ask: BlockOracle, inputs: Tensor) -> Tensor:
        """[probes, classes]: how far each logit rises for a unit of the move."""
        found, size = [], max(1, HELD // ask.block.threat.space.values)
        for rows, values, moves in zip(*(each.split(size) for each in self), strict=True):
            runs = ask.block.runs(inputs[rows])
            x = runs.ball.clip(runs.ball.centre.scatter_add(1, values[:, None], moves[:, None]))
            found.append((ask.logits(runs, x) - ask.block.logits[runs.input]) / moves[:, None])
        return torch.cat(found).nan_to_num(0, 0, 0)


def solve(ask: BlockOracle, columns: Columns, inputs: Tensor) -> Tensor:
    """Offers each input's closest example to the ledger. Returns the inputs whose answer is not proved."""
    probes = Probes.plan(ask, columns, inputs)
    if bool((probes.rows.bincount(minlength=len(inputs)) >= ask.left(ask.block.runs(inputs))).any()):
        return inputs
    rises = probes.rises(ask, inputs)
    values, classes = ask.block.threat.space.values, rises.shape[1]
    shared = probes.values < columns.numbers
    common = rises.new_zeros(values, classes).index_copy_(0, probes.values[shared], rises[shared])
    left, size = [], max(1, HELD // (values * classes))
    for start in range(0, len(inputs), size):
        part = inputs[start : start + size]
        slope = common.repeat(len(part), 1, 1)
        own = ~shared & (probes.rows >= start) & (probes.rows < start + size)
        slope[probes.rows[own] - start, probes.values[own]] = rises[own]
        left.append(part[~solve_part(ask, columns, part, slope.mT.double())])
    return torch.cat(left)


def solve_part(ask: BlockOracle, columns: Columns, inputs: Tensor, slope: Tensor) -> Tensor:
    """`slope` is of the logits, as [inputs, classes, values]."""
    runs, clean = ask.block.runs(inputs), ask.block.logits[inputs]
    ball, label, classes = runs.ball, runs.goal.label, clean.shape[1]
    slope = slope - slope.take_along_dim(label[:, None, None], 1)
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
