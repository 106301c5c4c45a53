"""The audit from scores: descend where they show a slope, and walk in from the boundary where they do not."""

import torch
from torch import Tensor

from epsball.attacks.parts.bisection import bisect, ray
from epsball.attacks.square import Scored, Square
from epsball.core.norms import L0, L2, Linf
from epsball.engine.searching.driver import drive
from epsball.engine.searching.oracle import BlockOracle
from epsball.scheduler.blackbox.descent import COST, MOST_STRETCH, Descent, Estimate
from epsball.scheduler.blackbox.labels import LabelAudit
from epsball.scheduler.blackbox.replies import Replies

LANDING = 9  # queries to find the boundary behind the best example
WORTH_A_WALK, WORTH_A_DESCENT = 60, 80  # queries
FIRST_SQUARES = 50  # steps; each later round has twice as many
SQUARE_SHARE = 0.3
SQUARE_PATIENCE, SQUARE_LEAST = 2, 4  # times the descent's


class ScoreAudit(LabelAudit):
    def search(self, ask: BlockOracle, inputs: Tensor) -> None:
        if self.replies is None:
            self.replies = Replies.of(ask.block.logits, ask.meter.reader.kind == "probabilities")
            for code, text in self.replies.remarks().items():
                self.note(code, text)
        walkers = inputs
        if self.stop == "first":
            best, gap, flat = self._descend(ask, inputs, self.replies)
            if isinstance(ask.block.threat.norm, Linf | L2):
                self._squares(ask, inputs[~flat[inputs]], best, gap)
                walkers = inputs[flat[inputs]] if self.replies.plain else inputs
        elif (ask.meter.limit or 0) >= WORTH_A_DESCENT:
            self._descend(ask, inputs, self.replies)
            self._land(ask, inputs)
        # Even a few queries are enough for a first example, which a search for the smallest must have.
        bare = ask.ledger.best[walkers].isinf() & (self.stop == "smallest")
        if len(walkers := torch.cat([walkers[bare], self.open(ask, walkers[~bare], WORTH_A_WALK)])):
            self.walk(ask, walkers)

    def _descend(self, ask: BlockOracle, inputs: Tensor, replies: Replies) -> tuple[Tensor, Tensor, Tensor]:
        """For each input of the block: its best point, the margin left, and whether scores were flat."""
        block = ask.block
        best, gap, flat = (
            block.origin.clone(),
            torch.zeros_like(ask.ledger.best),
            torch.zeros_like(ask.ledger.done),
        )

        def keep(places: Tensor, state: Estimate) -> None:
            rows = inputs[places]
            best[rows], gap[rows], flat[rows] = (
                state.best,
                state.gap[:, 0],
                state.stretch[:, 0] > MOST_STRETCH / 2,
            )

        budget = int(ask.left(block.runs(inputs)).max()) - (2 * self.spare(ask) + LANDING) * (
            self.stop == "smallest"
        )
        if not replies.plain:  # the walk is likely to be needed
            budget = min(budget, max(budget // 4, 4 * WORTH_A_WALK))
        # In few dimensions the gradient is soon known, and the rest is better spent on another way in.
        steps = max(1, min(budget // COST, 40 + block.threat.space.values // 4))
        # Under a sparse norm the few best values have to be told from all the rest, which takes longer.
        hope = self.hope if isinstance(block.threat.norm, Linf | L2) else self.hope.slower(3)
        descent = Descent(steps, ask.ledger.settle, self.sensitivity, replies, hope)
        with self.move(ask, "follow estimated gradients", len(inputs)):
            drive(ask, descent, block.runs(inputs, steps), keep)
        if replies.plain and bool(flat.any()):
            self.note(
                "flat-scores",
                "Around some inputs the model's scores do not change, as with trees or rounded inputs. "
                "For those the search worked inward from the boundary, as it does from labels.",
            )
        return best, gap, flat

    def _land(self, ask: BlockOracle, inputs: Tensor) -> None:
        inputs = self.open(ask, inputs[ask.ledger.best[inputs].isfinite()], LANDING)
        if len(inputs) and not isinstance(ask.block.threat.norm, L0):
            runs = ask.block.runs(inputs)
            ones = torch.ones_like(runs.radius)
            with self.move(ask, "follow estimated gradients", 0):
                bisect(ask, runs, ray(runs, ask.ledger.best_x[inputs]), 0.2 * ones, ones, LANDING)

    def _squares(self, ask: BlockOracle, inputs: Tensor, best: Tensor, gap: Tensor) -> None:
        """Random search leaves the dead ends of a gradient. Go on with each input for as long as it pays."""
        steps, spent = FIRST_SQUARES, 0

        def keep(places: Tensor, state: Scored) -> None:
            best[inputs[places]], gap[inputs[places]] = state.x, -state.score

        while len(inputs := self.open(ask, inputs)):
            before, spent = gap[inputs], spent + steps
            with self.move(ask, "square", len(inputs)):
                drive(ask, Square(steps, SQUARE_SHARE).resumed(best), ask.block.runs(inputs, steps), keep)
            after = gap[inputs].masked_fill(ask.ledger.done[inputs], 0)
            gains = (before - after).nan_to_num(0, 0, 0).clamp_min(0)
            # Its gains come in rare jumps, so the other inputs' gains say as much as an input's own.
            hopeful = after < SQUARE_PATIENCE * self.hope.patience * (gains + gains.mean())
            inputs, steps = inputs[hopeful | (spent < SQUARE_LEAST * self.hope.least)], 2 * steps
