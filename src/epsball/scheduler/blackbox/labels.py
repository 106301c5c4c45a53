"""The audit from labels alone."""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.starts import Source
from epsball.core.norms import L0
from epsball.engine.searching.driver import drive
from epsball.engine.searching.oracle import BlockOracle
from epsball.engine.searching.search import Search
from epsball.scheduler.blackbox.gallery import Gallery
from epsball.scheduler.blackbox.hope import Hope
from epsball.scheduler.blackbox.replies import Replies
from epsball.scheduler.blackbox.sensitivity import Sensitivity
from epsball.scheduler.blackbox.thinning import Thinning
from epsball.scheduler.blackbox.walk import PROBES, Place, Walk

LAST_CHECKS = 8
STARTED_TOGETHER = 1024  # bounds the table of distances between inputs


class Effort(NamedTuple):
    queries: int  # the limit per input, where the user sets none
    hope: Hope


EFFORTS = {
    "quick": Effort(500, Hope(least=6, patience=1.0)),
    "standard": Effort(2500, Hope(least=12, patience=3.0)),
    "thorough": Effort(10_000, Hope(least=80, patience=12.0)),
}


class LabelAudit(Search):
    gradients = False
    sensitivity: Sensitivity

    def __init__(self, fixed: bool, effort: str, starts: Source = "data") -> None:
        super().__init__()
        self.stop = "first" if fixed else "smallest"
        self.queries, self.hope = EFFORTS[effort]
        self.passes = self.queries / (3 if fixed else 1)
        self.starts, self.gallery = starts, Gallery()
        self.replies: Replies | None = None
        self.blocks = self.startless = 0

    def run(self, ask: BlockOracle) -> None:
        if not self.blocks:
            self.sensitivity = Sensitivity(ask.block)
        self.blocks += 1
        if self.starts == "data":
            self.gallery.add(ask.block)
        if len(inputs := ask.ledger.pending()):
            self.search(ask, inputs)

    def search(self, ask: BlockOracle, inputs: Tensor) -> None:
        self.walk(ask, inputs)

    def spare(self, ask: BlockOracle) -> int:
        """Queries kept to make the smallest example hold on the grid, or on a random model."""
        if self.stop == "first" or not (ask.random or ask.block.threat.space.grid):
            return 0
        return min(LAST_CHECKS * ask.judge.draws, (ask.meter.limit or 0) // 5)

    def open(self, ask: BlockOracle, inputs: Tensor, needed: int = 1) -> Tensor:
        """Those of `inputs` that are not done, and can still pay for `needed` queries."""
        return inputs[
            ~ask.ledger.done[inputs] & (ask.left(ask.block.runs(inputs)) >= needed + self.spare(ask))
        ]

    def walk(self, ask: BlockOracle, inputs: Tensor) -> None:
        """Work inward from points that fool, on all the queries that are left."""
        block, norm, limit = ask.block, ask.block.threat.norm, ask.meter.limit or 0
        starts, inputs = self._start(ask, inputs)
        spare = self.spare(ask) + (limit // 3 if isinstance(norm, L0) else 0)
        hope = self.hope.slower(2)  # it sets out from far away
        walk = Walk(
            limit // PROBES + 1, starts, ask.ledger.settle, self.sensitivity, self.replies, hope, spare
        )
        normals = starts - block.origin

        def keep(places: Tensor, state: Place) -> None:
            normals[inputs[places]] = state.normal

        with self.move(ask, "walk along the boundary", len(inputs)):
            drive(ask, walk, block.runs(inputs, walk.steps), keep)
        if isinstance(norm, L0) and len(inputs := self.open(ask, inputs)):
            thinning = Thinning(limit, norm, normals, self.sensitivity.extent)
            with self.move(ask, "change fewer values", len(inputs)):
                drive(ask, thinning, block.runs(inputs, limit))

    def _start(self, ask: BlockOracle, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """A start for each input of the block, and those of `inputs` that got one."""
        ledger, starts = ask.ledger, ask.block.origin.clone()
        found = torch.zeros_like(ledger.done)
        with self.move(ask, "find a starting point", len(inputs)):
            for part in inputs.split(STARTED_TOGETHER):
                starts[part], found[part] = self.gallery.start(ask, ask.block.runs(part))
        if len(known := inputs[ledger.best[inputs].isfinite()]) and not isinstance(ask.block.threat.norm, L0):
            starts[known], found[known] = ledger.best_x[known], True
        self.startless += int((~found & ~ledger.done & ledger.best.isinf())[inputs].sum())
        if self.startless:
            goal = "gives the target class" if ask.block.goal.targeted else "gives another class"
            self.note(
                "no-start",
                f"For {self.startless} of the inputs the search had nowhere to start: it found no point, "
                f"in the data or in noise, for which the model {goal}. They count as not broken, which says "
                f"nothing of their robustness. Add inputs for which the model {goal}, or allow more queries.",
                warning=True,
            )
        return starts, inputs[found[inputs]]
