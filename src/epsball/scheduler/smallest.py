"""The audit for each input's smallest perturbation, and at a fixed radius under L1 and L0."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from epsball.core.norms import L0
from epsball.core.protocols import Stop
from epsball.engine.searching.search import Search
from epsball.scheduler.arms import Arms
from epsball.scheduler.guided import Guided
from epsball.scheduler.moves import Move
from epsball.scheduler.shrink import Shrink, Thin

FIRST = Move("first steps", 5, "input", rate=0.7)
LONG = Move("long run", 16, "best", rate=0.4)
BLURRED = Move("restart, more blur", 20, "input", rate=0.9, blur=6)
WIDELY_BLURRED = Move("restart, much blur", 20, "input", rate=0.9, blur=50)
RANDOM = Move("restart", 20, "random", rate=0.9)
REHEATED = Move("long steps again", 36, "best", rate=0.3, blur=0.5, precise=True)
FINE = Move("fine steps", 14, "best", rate=0.04, blur=0, precise=True)
SECOND_LOOK = replace(BLURRED, name="check of written-off classes", blur=1.5)
ON_GRID = Move("steps on the grid", 24, "best", rate=0.1, blur=0.1, precise=True)

# How many arms an input, on average, get which move. Each effort first runs the phases below it.
Heats = tuple[tuple[int, Move], ...]
WIDE: Heats = ((12, BLURRED), (4, WIDELY_BLURRED), (12, RANDOM), (4, REHEATED), (2, FINE))
PHASES: tuple[Heats, ...] = (
    ((4, LONG), (1, FINE)),
    ((2, BLURRED), (2, WIDELY_BLURRED), (1, RANDOM), (1, REHEATED), (1, FINE)),
    WIDE
    + ((4, replace(RANDOM, steps=40)), (2, replace(RANDOM, steps=40, blur=2.5)), (1, REHEATED)) * 3
    + ((1, FINE),),
)
OUT_OF_REACH = 2.0  # radii; an input estimated to need more leaves a fixed-radius race after its first heats


class Smallest(Guided):
    tie = 0.015
    slack = 0.15  # sparse changes are large, and can need much blur where a little gains nothing

    def __init__(self, effort: int, stop: Stop, blind: Search) -> None:
        super().__init__(blind)
        self.phases, self.stop = PHASES[: effort + 1], stop
        self.passes = 90 + sum(2 * count * move.steps for heats in self.phases for count, move in heats)

    def search(self, arms: Arms) -> None:
        self.perform(FIRST, arms.first)
        open_first = arms.first[arms.open()[arms.first]]
        self.find_blur(open_first[arms.best[open_first].argsort(descending=True, stable=True)], self.height)
        everyone = torch.arange(len(arms.input), device=arms.input.device)
        # With more blur the first arms must run again, or their estimates would not compare with the others'.
        self.perform(FIRST, everyone if self.blur > 0.05 else everyone[everyone % arms.each > 0])
        for number, heats in enumerate(self.phases):
            self.race(heats, math.inf if number == 0 else OUT_OF_REACH * number)
            if number == 0:
                self.check_gradients()
            elif number == 1 and self.written_off_wins():
                self.race(WIDE, math.inf)
            self.finish()

    def step_for(self, move: Move, blur: float) -> Shrink | Thin:
        self.ask.precise = move.precise
        return (Thin if isinstance(self.ask.block.threat.norm, L0) else Shrink)(self.arms, move, blur)

    def perform(self, move: Move, chosen: Tensor) -> None:
        with self.move(self.ask, move.name, len(chosen)):
            self.arms.run(self.step_for(move, self.blur), chosen)

    def height(self, sample: Tensor, blur: float) -> float:
        """Minus the mean log of the distances that a trial estimates."""
        reached = self.arms.run(self.step_for(replace(FIRST, steps=8), blur), sample, to_the_end=True)
        return -float((-reached).clamp(1e-9, 1e9).log().mean())

    def order(self) -> Tensor:
        """[inputs, arms of each], closest first."""
        arms = self.arms
        return arms.first[:, None] + arms.best.view(-1, arms.each).argsort(
            dim=1, descending=True, stable=True
        )

    def race(self, heats: Heats, reach: float) -> None:
        arms = self.arms
        for count, move in heats:
            order = self.order()
            near = -arms.best[order[:, 0]] <= reach * (self.ask.block.threat.radius + 1 * self.counts)
            longer = min(3, max(1, count // arms.each))  # few arms can afford more steps
            order = order[near & arms.open()[arms.first]]
            # An input with a clear leader leaves its share to those whose classes run close.
            behind = (
                (arms.best[order] / arms.best[order[:, :1]]).nan_to_num(1).index_fill_(1, arms.first[:1], 0)
            )
            chosen = order.flatten()[behind.flatten().argsort(stable=True)[: count * len(order)]]
            self.perform(replace(move, steps=move.steps * longer), chosen)

    @property
    def counts(self) -> bool:
        return isinstance(self.ask.block.threat.norm, L0)

    def finish(self) -> None:
        """Confirm what was found, so that a later phase can only better it."""
        arms, ledger = self.arms, self.ask.ledger
        ledger.settle()
        if self.ask.block.threat.space.grid and not self.counts:
            leaders = self.order()[:, 0]
            with self.move(self.ask, ON_GRID.name, len(leaders)):
                self.ask.precise = True
                arms.run(Shrink(arms, ON_GRID, self.blur, rounded=True), leaders)
                ledger.settle()
        if self.stop == "smallest":
            lacking = arms.inputs[arms.open()[arms.first] & ledger.best[arms.inputs].isinf()]
            if len(lacking) and not self.fell_back:
                self.fall_back("For some inputs, following the gradients led to no example.", lacking)

    def check_gradients(self) -> None:
        """Try, without gradients, for an example well inside the best one, or else within the radius."""
        arms, ledger = self.arms, self.ask.ledger
        leaders = self.order()[arms.open()[arms.first], 0]
        if len(leaders) and float((arms.best[leaders] < -1e20).float().mean()) > 0.5:
            return self.fall_back("Following the gradients did not move the model's scores.")
        inputs = arms.input[leaders]
        if self.stop == "smallest":
            inputs = inputs[ledger.best[inputs].isfinite() & (ledger.best[inputs] > 2 * self.counts)]
        inputs = self.sample(inputs, max(4, len(inputs) // 30))
        if not len(inputs):
            return
        if self.stop == "smallest":
            won = self.grope(inputs, ledger.best_x[inputs], 0.7 * ledger.best[inputs, None]) > 0
        else:
            won = self.grope(inputs, self.ask.block.origin[inputs]).isposinf()
        if float(won.float().mean()) > 0.3 or (self.stop == "first" and bool(won.any())):
            self.fall_back("A short search without gradients did better than the gradients, so they mislead.")

    def written_off_wins(self) -> bool:
        """Give a long run to a random few of the classes that left the race early."""
        arms, order = self.arms, self.order()
        dropped = order[arms.open()[arms.first], 4:].flatten()
        sample = self.sample(dropped, max(6, len(order) // 10))
        before = arms.best[order[sample // arms.each, 0]]
        self.perform(SECOND_LOOK, sample)
        wins = int((arms.best[sample] > 0.95 * before).sum())
        if widen := wins > len(sample) / 5:
            self.note(
                "widened",
                "Classes that had seemed far off proved close when checked, so the audit tried them all.",
            )
        return widen
