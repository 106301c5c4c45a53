"""Who searches a table: the exact solver, the audit for smooth models, and trading edits."""

import torch
from torch import Tensor

from epsball.attacks.parts.starts import nearest
from epsball.core.runs import Runs
from epsball.core.source import Batch
from epsball.engine.searching.driver import drive
from epsball.engine.searching.oracle import BlockOracle
from epsball.engine.searching.search import Search
from epsball.scheduler.cells import exact
from epsball.scheduler.cells.edits import Columns
from epsball.scheduler.cells.prune import TRIES, Prune
from epsball.scheduler.cells.trade import COST, VISITED, Trade

# The limit per input where the user sets none, and the steps that a run gets to make progress.
EFFORTS = {"quick": (1500, 8), "standard": (6000, 22), "thorough": (30_000, 100)}
STARTS = 6  # of the nearest rows of another class, and as many at random
SMOOTH_SHARE = 0.4  # of the queries
NEGLIGIBLE = -60  # a logit this far behind stands for a probability of 0


class CellAudit(Search):
    """`smooth` is the audit that any other data would get. `donors` are rows of the whole table."""

    def __init__(self, smooth: Search, effort: str, donors: Batch | None) -> None:
        super().__init__()
        self.smooth, self.donors = smooth, donors
        smooth.moves, smooth.findings = self.moves, self.findings
        self.budget, self.patience = EFFORTS[effort]
        self.stop, self.gradients, self.through = smooth.stop, smooth.gradients, smooth.through
        self.queries = None if smooth.queries is None else self.budget
        self.passes = self.budget / 2
        self.solved = self.attacked = 0

    def run(self, ask: BlockOracle) -> None:
        columns, inputs = Columns(ask.block.threat.space, ask.block.threat.norm), ask.ledger.pending()
        shape = getattr(ask.meter.model, "shape", "other")
        self.attacked += len(inputs)
        if len(inputs) and exact.solvable(ask):
            inputs = self._solve(ask, columns, inputs)
        elif ask.random:  # one lucky draw would pass for a gain
            return self.smooth.run(ask)
        elif len(inputs) and shape not in ("votes", "trees"):
            self._smooth_first(ask)
        if len(inputs := inputs[~ask.ledger.done[inputs]]):
            self._trade(ask, columns, inputs, shape == "votes")

    def _solve(self, ask: BlockOracle, columns: Columns, inputs: Tensor) -> Tensor:
        with self.move(ask, "solve exactly", len(inputs)):
            left = exact.solve(ask, columns, inputs)
        self.solved += len(inputs) - len(left)
        if self.solved:
            which = (
                "every input"
                if self.solved == self.attacked
                else f"{self.solved:,} of the {self.attacked:,} inputs"
            )
            self.note(
                "exact" if self.solved == self.attacked else "partly-exact",
                f"The model is linear, so the closest example was computed exactly for {which} attacked.",
            )
        if self.solved < self.attacked:
            self.findings.pop("exact", None)
        return left

    def _smooth_first(self, ask: BlockOracle) -> None:
        limit = ask.meter.limit
        if limit is not None and limit > 4 * COST:
            ask.meter.limit = int(limit * SMOOTH_SHARE)
        try:
            self.smooth.run(ask)
            ask.ledger.settle()
        finally:
            ask.meter.limit = limit
        self.findings.pop("no-start", None)  # the whole table may yet give one

    def _trade(self, ask: BlockOracle, columns: Columns, inputs: Tensor, votes: bool) -> None:
        block, ledger = ask.block, ask.ledger
        # The votes of a forest add up as probabilities, and boosted trees as logits.
        votes = votes or bool((block.logits.log_softmax(1) < NEGLIGIBLE).any() and block.logits.shape[1] == 2)
        points, classes = block.origin, block.prediction
        if self.donors is not None:
            pool = block.threat.space.encode(self.donors.x)
            points = torch.cat([points, pool])
            classes = torch.cat(
                [
                    classes,
                    -classes.new_ones(len(pool)) if self.donors.y is None else self.donors.y.to(classes),
                ]
            )

        def margin(runs: Runs, x: Tensor) -> Tensor:
            logits = ask.logits(runs, x)
            return (
                runs.goal.margin(logits.softmax(1) if votes else logits)
                - 1e-7
                - (not votes) * ask.noise(logits)
            )

        def starts(runs: Runs) -> Tensor:
            count = max(1, min(STARTS, int(ask.left(runs).max()) // 20))
            near, _ = nearest(runs, points, classes, count)
            lots = torch.rand(len(runs), len(points), generator=ask.generator, device=points.device)
            other = runs.goal.met(classes[:, None]).T.float()
            far = (lots + other).topk(min(count, len(points))).indices
            # The corner that lies toward the other classes' mean. Under L∞ it is often most of the answer.
            trend = (other / other.sum(1, True).clamp_min(1)) @ points - points.mean(0)
            corner = torch.where(trend > 0, runs.ball.high, runs.ball.low).clamp(*runs.ball.box)
            known = torch.stack([ledger.best_x[runs.input], corner], 1)
            return torch.cat([known, points[near], points[far]], 1)

        budget = min(ask.meter.limit or self.budget, int(ask.left(block.runs(inputs)).max()))
        visited = max(4, min(VISITED, budget // 40))  # a small budget goes further in more steps
        # A wide row takes longer to go over, and a narrow one has queries to spare.
        patience = self.patience * max(1 + (2 * columns.count < VISITED), columns.count // (3 * visited))
        kind, steps = (
            (Prune, 2 * budget // TRIES) if ask.access == "labels" else (Trade, budget // (2 * visited))
        )
        attack = kind(steps + 1, columns, margin, starts, patience, visited)
        ask.precise = True
        with self.move(ask, "trade edits of single columns", len(inputs)):
            drive(ask, attack, block.runs(inputs, attack.steps))
            ledger.settle()
        ask.precise = False
