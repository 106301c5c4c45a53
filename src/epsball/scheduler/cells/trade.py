"""A search for flat or stepped scores: price single edits, and buy the best set that the radius allows.

Each step tries a few new values in some columns, one at a time. Taking their gains as adding up, it solves
the knapsack problem for several budgets and subsets, and tries those combinations. A run that is stuck
undoes part of its best example and climbs again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.norms import L0, Linf
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs
from epsball.scheduler.cells.edits import Columns, Edits
from epsball.scheduler.cells.offers import OFFERS, Offers, baskets, offers

VISITED = 24  # columns a step, at most
# For each combination: its share of the radius, and the share of the columns that it may edit anew.
SHARES = (1, 1, 1, 1, 0.9, 1, 0.9, 0.85, 0.8, 0.6, 0.35, 0.15)
OPENNESS = (1, 1, 0.7, 0.7, 0.5, 0.5, 0.3, 0.3, 1, 1, 1, 1)
COST = VISITED * OFFERS + len(SHARES)  # queries a step, at most
TIGHTER = 0.98  # the next example must be this share of the best one
POLISHING = 2  # the last steps edit the best example itself, to drop what it does not need
CYCLE, THRIFT = 6, 0.3  # steps, and the share of the budget that is held back at the first of them
STUCK = 3  # steps without a gain


class Position(NamedTuple):
    value: Tensor  # with `move`, the point that the next step edits
    move: Tensor
    best_value: Tensor  # with `best_move`, the closest example, even if it lies beyond the radius
    best_move: Tensor
    distance: Tensor  # [rows, 1], as are the next three
    height: Tensor  # the best margin within the budget on this climb
    stuck: Tensor
    idle: Tensor  # steps since any real progress
    record: Tensor
    lead_value: Tensor  # with `lead_move`, each column's most promising edit so far
    lead_move: Tensor
    promise: Tensor  # its gain for its cost; NaN before the first visit
    finished: Tensor


@dataclass(frozen=True)
class Trade(Attack[Position]):
    access = "labels"
    minimises = True

    steps: int
    columns: Columns
    margin: Callable[[Runs, Tensor], Tensor]  # asks the model; positive where a point fools it
    starts: Callable[[Runs], Tensor]  # [rows, starts, values], which may fool
    patience: int
    visited: int

    @property
    def footprint(self) -> int:
        return COST

    def init(self, ask: Oracle, runs: Runs) -> Position:
        ball, columns = runs.ball, self.columns
        starts = columns.of(ball.clip(self.starts(runs)) - ball.centre[:, None])
        margin, size = self._ask(runs, starts, starts.move.any(2))
        distance, nearest = size.masked_fill(margin <= 0, torch.inf).min(1, keepdim=True)
        none, zero = columns.of(0 * ball.centre), torch.zeros_like(distance)
        best = starts.pick(nearest[:, 0]).where(distance.isfinite(), none)
        here = none
        if isinstance(columns.norm, Linf) and runs.block.threat.eps is not None:
            height, top = margin.masked_fill(size > runs.radius * 1.001, -torch.inf).max(1, keepdim=True)
            here = starts.pick(top[:, 0]).where(height.isfinite(), none)
        unknown = torch.full_like(none.move, torch.nan)
        return Position(
            *here, *best, distance, zero - torch.inf, zero, zero, zero - torch.inf, *best, unknown, zero > 0
        )

    def step(self, ask: Oracle, runs: Runs, state: Position) -> Position:
        columns, generator = self.columns, ask.generator
        here, best = Edits(state.value, state.move), Edits(state.best_value, state.best_move)
        near = self._tighter(state.distance)
        # A budget that starts low and grows buys the best bargains first, and so leaves the last optimum.
        thrift = 1 - THRIFT * (CYCLE - 1 - runs.step % CYCLE) / (CYCLE - 1)
        radius = near * (1 if isinstance(columns.norm, L0) else thrift)
        radius = torch.where(state.distance > runs.radius, runs.radius, radius)

        lead = here.where(here.move != 0, Edits(state.lead_value, state.lead_move))
        offered = offers(
            columns, runs.ball, here, lead, self._visit(runs, state, generator), radius, generator
        )
        singles = offered.applied(here)
        wanted = torch.cat([torch.ones_like(state.finished), offered.new.flatten(1)], 1)
        margin, size = self._ask(runs, singles, wanted)
        gain = (
            (margin[:, 1:] - margin[:, :1])
            .view_as(offered.new)
            .nan_to_num(-torch.inf, -torch.inf, -torch.inf)
        )

        budgets = radius * radius.new_tensor(SHARES)
        budgets[:, 1:8:4] = near.where(
            near.isfinite(), radius
        )  # to draw in an example from beyond the radius
        combined = baskets(columns, here, offered, gain, budgets, radius.new_tensor(OPENNESS), generator)
        same = (combined.move[:, 1:] == combined.move[:, :-1]) & (
            combined.value[:, 1:] == combined.value[:, :-1]
        )
        wanted = torch.cat([torch.ones_like(state.finished), ~same.all(2)], 1)
        wanted &= ((combined.move != here.move[:, None]) | (combined.value != here.value[:, None])).any(2)
        margin, size = (
            torch.cat(pair, 1) for pair in zip((margin, size), self._ask(runs, combined, wanted), strict=True)
        )
        tried = Edits(*(torch.cat(pair, 1) for pair in zip(singles, combined, strict=True)))

        distance, nearest = size.masked_fill(margin <= 0, torch.inf).min(1, keepdim=True)
        closer, progress = distance < state.distance, distance <= near.clamp_max(1e30)
        best = tried.pick(nearest[:, 0]).where(closer, best)
        distance = distance.minimum(state.distance)
        # The last of equals, so that a run drifts across a plateau.
        height, top = margin.masked_fill(size > radius * (1 + 1e-6), -torch.inf).flip(1).max(1, keepdim=True)
        here = tried.pick(margin.shape[1] - 1 - top[:, 0])
        stuck = torch.where(progress | (height > state.height), 0, state.stuck + 1)
        # Before any example, progress is a margin that closes a fair share of the gap.
        climbed = (height > 0.97 * state.record) & ((runs.radius < distance) | distance.isinf())
        idle = torch.where(progress | climbed, 0, state.idle + 1)
        record = height.where(climbed, state.record)

        restart = stuck >= STUCK
        kept = torch.rand(here.move.shape, generator=generator, device=here.move.device)
        kept = kept < 1.2 * torch.rand(radius.shape, generator=generator, device=kept.device)
        source = best.where(distance <= runs.radius.clamp_max(1e30) * 1.5, here)
        anew = progress | ((idle >= self.patience - POLISHING) & (distance <= runs.radius.clamp_max(1e30)))
        here = best.where(anew, Edits(source.value, source.move * kept).where(restart, here))
        height = height.masked_fill(anew | restart, -torch.inf)
        lead, promise = self._learn(state, offered, gain)
        finished = (idle >= self.patience) | (self._tighter(distance) < columns.steps.min() * 0.999)
        return Position(
            *here, *best, distance, height, stuck * ~restart, idle, record, *lead, promise, finished
        )

    def _tighter(self, distance: Tensor) -> Tensor:
        return distance - 1 if isinstance(self.columns.norm, L0) else TIGHTER * distance

    def _ask(self, runs: Runs, edits: Edits, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """The margin and size of each of [rows, candidates]. One that is not asked about has no margin."""
        rows, _ = places = wanted.nonzero(as_tuple=True)
        ball, margin = runs.ball, torch.full_like(edits.move[..., 0], -torch.inf)
        x = self.columns.change(Edits(edits.value[places], edits.move[places]), ball.centre.shape[1])
        part = runs[rows]
        margin[places] = self.margin(part, part.ball.clip(x.add_(part.ball.centre))).nan_to_num(-torch.inf)
        return margin, ball.norm.size(edits.move)

    def _visit(self, runs: Runs, state: Position, generator: torch.Generator) -> Tensor:
        """Columns in use, unseen or promising come first, as do those that other rows' examples use."""
        below, above = self.columns.room(runs.ball)
        promise = state.promise.nan_to_num(0)
        in_use = (state.move != 0) * (0.5 if isinstance(self.columns.norm, Linf) else 2)
        weight = 0.1 + in_use + 2 * state.promise.isnan() + (state.best_move != 0).float().mean(0)
        weight += 2 * (promise / promise.amax(1, keepdim=True).clamp_min(1e-30)).sqrt()
        lots = torch.empty_like(weight).exponential_(generator=generator)
        return (weight * (above > below) / lots).topk(min(self.visited, self.columns.count)).indices

    def _learn(self, state: Position, offered: Offers, gain: Tensor) -> tuple[Edits, Tensor]:
        ratio = gain / self.columns.cost(offered.edits.move).clamp_min(1e-12) ** 0.75
        ratio, top = ratio.masked_fill(offered.edits.move == 0, 0).clamp_min(0).max(2, keepdim=True)
        old = state.promise.gather(1, offered.columns).nan_to_num(0) / 2
        better = ratio[..., 0] > old

        def renewed(whole: Tensor, new: Tensor) -> Tensor:
            kept = new.gather(2, top)[..., 0].where(better, whole.gather(1, offered.columns))
            return whole.scatter(1, offered.columns, kept)

        lead = Edits(
            renewed(state.lead_value, offered.edits.value), renewed(state.lead_move, offered.edits.move)
        )
        return lead, state.promise.scatter(1, offered.columns, ratio[..., 0].maximum(old))
