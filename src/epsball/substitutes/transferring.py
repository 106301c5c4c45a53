"""The search that makes examples on substitutes. The target sees each once, at the final check."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from epsball.core.outputs import predicted
from epsball.core.runs import Runs
from epsball.engine.searching.oracle import BlockOracle
from epsball.engine.tables import TableMeter
from epsball.substitutes.copying import Copying
from epsball.substitutes.crafting import along, craft, default_step, random_change
from epsball.substitutes.domain import Patch
from epsball.substitutes.evidence import Maker, Share
from epsball.substitutes.kinship import check_count
from epsball.substitutes.outsider import Outsider
from epsball.substitutes.panel import Panel, Ready, StandIn, Trained
from epsball.substitutes.recipes import FGSM
from epsball.substitutes.teacher import Teacher

NOISE_INPUTS, MATRIX_INPUTS = 1000, 100  # at most
MEASURING = 12  # a budget that also pays for training gives one part in so many to measuring


class Transferring(Copying):
    def __init__(
        self, outsider: Outsider, seed: int, report: Callable[[str, float, int], None], size: int | None
    ) -> None:
        super().__init__(outsider, seed, report)
        self.size = size
        self.ready: list[Ready] = []
        self.seen = self.sampled = 0  # inputs of earlier blocks: all, and those in the matrix

    def aside(self, spare: int) -> int:
        """Shares out the inputs on which the noise, and each substitute alone, are tried on the target."""
        count = len(self.ready) + (self.student is not None)
        alone = count if count > 1 else 0
        noise, matrix = (min(most, self.size or most) for most in (NOISE_INPUTS, MATRIX_INPUTS))
        if self.outsider.queries is not None:
            spare = min(spare, self.budget // MEASURING) if self.outsider.asks else spare
            matrix = min(matrix, spare // (alone + 1))
            noise = min(noise, spare - alone * matrix)
        self.noise_inputs, self.matrix_inputs = noise, matrix
        return noise + alone * matrix

    def begin(self, ask: BlockOracle, teacher: Teacher) -> None:
        for ready in self.ready:
            check_count(ready, teacher.classes, exact=not teacher.labels_only)
        super().begin(ask, teacher)
        self.members: list[StandIn] = [*self.ready, *([Trained(self.student)] if self.student else [])]
        names = [each.name for each in self.members] + ["all together"] * (len(self.members) > 1)
        self.evidence.makers = [
            Maker(name, [Share() for _ in range(len(self.members) + 1)]) for name in names
        ]
        shifts = self.student is None or self.student.shifts
        usual = default_step(ask.block.threat.space, ask.block.goal.targeted, self.outsider.steps, shifts)
        dense = ask.block.threat.norm.name in ("linf", "l2")
        self.step = (
            FGSM if self.outsider.recipe == "papernot" and dense and not self.outsider.steps else usual
        )

    def run(self, ask: BlockOracle) -> None:
        super().run(ask)
        block, inputs, evidence = ask.block, ask.ledger.pending(), self.evidence
        anchor = ask.meter.anchor if isinstance(ask.meter, TableMeter) else None
        self.patch = patch = Patch(block.threat.space, block.origin, anchor)
        self.done = float(self.seen)
        for maker, member in zip(evidence.makers, self.members, strict=False):
            member.hold(patch)
            maker.agreement.count(member.logits(patch.inputs, block.origin).argmax(1) == block.prediction)
        if len(inputs):
            runs = block.runs(inputs)
            if self.pattern is None:
                x = self._examples(ask, self.members, runs, evidence.makers[-1], "making examples")
            else:
                x, evidence.wave = along(runs, self.pattern), True
            ask.ledger.propose(inputs, x, torch.zeros_like(x[:, 0]))
            self._measure(ask, inputs[torch.randperm(len(inputs), generator=ask.generator, device=x.device)])
        self.seen += len(block)

    def _measure(self, ask: BlockOracle, inputs: Tensor) -> None:
        """Each block gives its part of the inputs that are measured."""
        evidence, share = self.evidence, (self.seen + len(ask.block)) / (self.size or 1)

        def sample(wanted: int, had: int) -> Runs:
            return ask.block.runs(inputs[: max(0, math.floor(wanted * min(1, share)) - had)])

        if len(runs := sample(self.noise_inputs, evidence.noise.total)):
            self._try(evidence.noise, runs, random_change(runs, ask.generator))
        # Without queries for the target's column, the substitutes can still be tried on each other.
        runs = sample(self.matrix_inputs or MATRIX_INPUTS, self.sampled)
        self.sampled += len(runs)
        if len(self.members) > 1 and len(runs):
            for maker, member in zip(evidence.makers, self.members, strict=False):
                x = self._examples(ask, [member], runs, maker, "trying each substitute alone")
                if self.matrix_inputs:
                    self._try(maker.fools[-1], runs, x)

    def _examples(
        self, ask: BlockOracle, members: Sequence[StandIn], runs: Runs, maker: Maker, stage: str
    ) -> Tensor:
        def tick(work: float) -> None:
            self.done = min(self.done + work, self.seen + 0.99 * len(ask.block))
            self.report(stage, self.done, self.teacher.spent if self.teacher else 0)

        x = craft(Panel(members, self.patch, ask.block, ask.generator), runs, self.step, tick)
        for share, member in zip(maker.fools, self.members, strict=False):
            # As for the target, only inputs count that it did not get wrong to begin with.
            before, after = (member.logits(runs.input, each).argmax(1) for each in (runs.ball.centre, x))
            share.count(runs.goal.met(after)[~runs.goal.met(before)])
        return x

    def _try(self, share: Share, runs: Runs, x: Tensor) -> None:
        """On the target, out of the budget."""
        teacher, anchor = self.teacher, self.patch.anchor
        assert teacher is not None
        if self.outsider.queries is not None:
            runs = runs[: max(0, self.budget - teacher.spent)]
        if len(runs):
            rows = x[: len(runs)] if anchor is None else anchor.records(runs.input, x[: len(runs)])
            share.count(runs.goal.met(predicted(teacher.logits(rows))))
