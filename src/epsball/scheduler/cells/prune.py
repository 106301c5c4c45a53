"""Trading edits from labels alone. A single edit then shows no gain, so each try changes several.

A step tries a few smaller variants of the best example, and keeps the smallest that still fools.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from epsball.core.protocols import Oracle
from epsball.core.runs import Runs
from epsball.scheduler.cells.edits import Edits
from epsball.scheduler.cells.offers import OFFERS, offers
from epsball.scheduler.cells.trade import Position, Trade

TRIES = 16  # a step


@dataclass(frozen=True)
class Prune(Trade):
    """`visited` columns get fresh values in a step, of which each try takes a few."""

    def step(self, ask: Oracle, runs: Runs, state: Position) -> Position:
        columns, generator, best = self.columns, ask.generator, Edits(state.best_value, state.best_move)

        def draw(width: int = 1) -> Tensor:
            return torch.rand(len(runs), TRIES, width, generator=generator, device=best.move.device)

        # Shrink or undo some of the edits: from about one of them to about half.
        used = (best.move != 0).sum(1)[:, None, None].clamp_min(2)
        cut = draw(columns.count) < 0.5 * (2 / used) ** draw()
        move = columns.inward(
            best.move[:, None] * torch.where(cut, (2 * draw(columns.count) - 0.8).clamp(0, 1), 1)
        )
        value = best.value[:, None].repeat(1, TRIES, 1)

        # Spend some of what that saves elsewhere. Without an example yet, that is all there is to try.
        visited = self._visit(runs, state, generator)
        offered = offers(
            columns, runs.ball, best, best, visited, state.distance * 0.4 ** draw()[:, 0], generator
        ).edits
        which, places = (draw(visited.shape[1]) * OFFERS).long().mT, visited[:, None].expand(-1, TRIES, -1)
        share = torch.where(state.distance.isfinite()[..., None], 8 * draw() / visited.shape[1], draw())
        taken = draw(visited.shape[1]) < share
        for whole, new in zip((value, move), offered, strict=True):
            whole.scatter_(2, places, new.gather(2, which).mT.where(taken, whole.gather(2, places)))

        # A try as large as the best example is allowed, so that a run can drift across a plateau.
        radius = state.distance[..., None] * (1 - 0.15 * (draw() - 0.2).clamp_min(0).square())
        tried = Edits(value, columns.fit(move, radius, generator))
        margin, size = self._ask(runs, tried, tried.move.any(2) & (tried.move != best.move[:, None]).any(2))
        distance, nearest = size.masked_fill(margin <= 0, torch.inf).min(1, keepdim=True)
        best = tried.pick(nearest[:, 0]).where(distance.isfinite() & (distance <= state.distance), best)
        distance = distance.minimum(state.distance)
        progress = distance.isfinite() & (distance <= self._tighter(-state.record))
        idle = torch.where(progress, 0, state.idle + 1)
        return state._replace(
            move=best.move,
            best_value=best.value,
            best_move=best.move,
            distance=distance,
            record=torch.where(progress, -distance, state.record),
            idle=idle,
            finished=idle >= 3 * self.patience,
        )
