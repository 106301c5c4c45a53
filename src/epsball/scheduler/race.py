"""The audit at a fixed radius under L∞ and L2: passes go to the arms that might still win."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from epsball.core.norms import Linf
from epsball.engine.searching.search import Search
from epsball.scheduler.arms import Arms
from epsball.scheduler.climb import Climb
from epsball.scheduler.guided import Guided
from epsball.scheduler.moves import Chooser, Move
from epsball.scheduler.phases import (
    EARLY_FALL,
    LADDER,
    LATE_FALL,
    PHASES,
    PRIOR,
    SECOND_LOOK,
    SHARES,
    TOP,
    TRIAL,
    Phase,
)
from epsball.scheduler.standings import Standings


class Race(Guided):
    stop = "first"
    slack = 0.03

    def __init__(self, effort: int, blind: Search) -> None:
        super().__init__(blind)
        self.phases = PHASES[: effort + 1]
        self.passes = max(50, self.phases[-1].passes / 4)  # enough for the same form of the model

    def search(self, arms: Arms) -> None:
        self.began, self.chooser = self.ask.meter.passes, Chooser()
        self.perform(LADDER[0], arms.first)
        self.table = table = Standings(arms, TOP)
        self.find_blur(self.ranked(arms.first[arms.open()[arms.first]], table.need()), self.height)
        for number, phase in enumerate(self.phases):
            self.race(phase)
            if number == 0:
                self.check_gradients()
            elif self.written_off_falls():
                self.race(
                    replace(phase, passes=4 * phase.passes, least=4 * phase.least, caution=3 * phase.caution)
                )
            if number == 1:  # a small job has passes left, and a plateau can hide a near rival
                self.race(replace(phase, passes=0, caution=8))

    def race(self, phase: Phase) -> None:
        # Twice over, since what the leaders gain shows how far back the race should reach.
        for _ in range(2):
            for level, move in enumerate(LADDER):
                chosen = self.contenders(level, phase, SHARES[level] * self.spare(phase) / move.passes)
                self.table.mark(chosen)
                self.perform(move, chosen)
                self.table.level[chosen] += 1
            self.repeat(phase)
            self.repeat(phase)
        while self.repeat(phase):
            pass

    def perform(self, move: Move, chosen: Tensor) -> None:
        threat = self.ask.block.threat
        if self.ask.meter.model.varied and isinstance(threat.norm, Linf):
            # Each step sees other views, so one across the whole range would undo what the last had found.
            move = replace(move, rate=move.rate * min(1, 0.25 * threat.space.span / threat.radius))
        if len(chosen):
            self.ask.precise = move.precise
            with self.move(self.ask, move.name, len(chosen)):
                self.arms.run(Climb(self.arms, move, self.blur), chosen)

    def repeat(self, phase: Phase) -> bool:
        """One more move for the closest arms. False if none deserves it, or the budget is spent."""
        if not phase.repeats:
            return False
        table, move = self.table, self.chooser.choose(phase.repeats)
        affordable = self.spare(phase) / move.passes
        chosen = self.contenders(TOP, phase, min(affordable, max(16, affordable / phase.rounds)))
        if not len(chosen):
            return False
        before, passes = table.need()[chosen], self.ask.meter.passes
        table.mark(chosen)
        # A call of few rows costs little more with twice as many, so arms that would try again do so now.
        again = chosen[:0]
        if move.start != "best" and 2 * len(chosen) <= min(phase.few, affordable / self.ask.draws):
            again = chosen[self.tries_left(phase)[chosen] > 1]
        self.perform(move, torch.cat([chosen, again]))
        table.tries[chosen] += 1
        table.tries[again] += 1
        closed = (before - table.need()[chosen]) / (before + 0.01)
        self.chooser.learn(move, float(closed.clamp_min(0).sum()), self.ask.meter.passes - passes)
        return True

    def spare(self, phase: Phase) -> float:
        arms = self.arms
        broken = self.ask.ledger.done[arms.inputs]
        late = int((broken & (self.table.level.view(-1, arms.each) > 1).any(1)).sum())
        left = int((~broken).sum())
        earned = phase.passes * left + EARLY_FALL * len(broken) + LATE_FALL * late
        budget = max(earned, phase.least * min(1, left / 5))
        return budget * self.ask.draws - (self.ask.meter.passes - self.began - self.blind_passes)

    def hope(self, level: int, phase: Phase) -> float:
        """The most that an arm at this level might still gain."""
        gains = self.table.gains(level)
        seen = float(gains.max()) if len(gains) else 0.0
        later = self.hope(level + 1, phase) if level < TOP else 0.0
        return max(phase.caution * (seen + PRIOR[level] / math.sqrt(1 + len(gains) / 4)), later)

    def tries_left(self, phase: Phase) -> Tensor:
        return phase.tries * (1 - self.table.need() / self.hope(TOP, phase)) ** 3 + 1 - self.table.tries

    def contenders(self, level: int, phase: Phase, most: float) -> Tensor:
        table, need = self.table, self.table.need()
        able = self.arms.open() & (table.level == level) & (need < self.hope(level, phase))
        if level == TOP:
            able &= self.tries_left(phase) > 0
            need = (need + 0.01) * (1 + table.tries)
        return self.ranked(able.nonzero()[:, 0], need)[: max(0, int(most / self.ask.draws))]

    @staticmethod
    def ranked(chosen: Tensor, need: Tensor) -> Tensor:
        return chosen[need[chosen].argsort(stable=True)]

    def height(self, sample: Tensor, blur: float) -> float:
        """The margin that a trial removes, as a share of what the first steps did."""
        if blur == self.blur:
            self._trial_scale = self.table.scale()[sample]
        reached = self.arms.run(Climb(self.arms, TRIAL, blur), sample, to_the_end=True)
        return float(((reached - self.table.clean[sample]).nan_to_num(0, 0, 0) / self._trial_scale).mean())

    def leaders(self) -> Tensor:
        """Each open input's closest arm, closest first."""
        arms, need = self.arms, self.table.need()
        closest = arms.first + need.view(-1, arms.each).argmin(1)
        return self.ranked(closest[arms.open()[closest]], need)

    def check_gradients(self) -> None:
        """Set a search without gradients on a few inputs, close and far. If it ever wins, set it on all."""
        arms, leaders = self.arms, self.leaders()
        if not len(leaders):
            return
        if float(self.table.usual_removal()) <= float(self.ask.noise(arms.logits).median()):
            return self.fall_back("Following the gradients did not move the model's scores.")
        count, places = max(3, len(leaders) // 60), leaders // arms.each
        sample = torch.cat([places[:count], self.sample(places[count:], count)])
        beaten = self.beaten_blind(sample)
        if 0 < len(beaten) < len(sample) / 3:
            before = self.ask.meter.passes
            beaten = torch.cat([beaten, self.beaten_blind(places[~torch.isin(places, sample)])])
            sample, self.blind_passes = places, self.blind_passes + self.ask.meter.passes - before
        if len(beaten) >= len(sample) / 5:
            self.fall_back("A short search without gradients did better than the gradients, so they mislead.")
        elif len(beaten):
            why = "On a few inputs, a short search without gradients did better than the gradients."
            self.fall_back(why, arms.inputs[beaten])

    def beaten_blind(self, places: Tensor) -> Tensor:
        """Those of these inputs, by place among the arms' inputs, on which gradients clearly lose."""
        arms, inputs = self.arms, self.arms.inputs[places]
        reached, highest = self.table.margin().view(-1, arms.each)[places].max(1)
        chosen = arms.first[places] + highest
        clear = self.table.scale()[chosen] * (1.0 if self.ask.random else 0.3)
        blind = (self.grope(inputs, self.ask.block.origin[inputs]) - clear).clamp_max(0)
        doubt = blind > reached  # they may only have had too few steps
        with self.move(self.ask, SECOND_LOOK.name, int(doubt.sum())):
            again = arms.run(Climb(arms, SECOND_LOOK, self.blur), chosen[doubt], to_the_end=True)
        return places[doubt][blind[doubt] > again]

    def written_off_falls(self) -> bool:
        """Give a long run to a random few of the inputs that left the race early."""
        leaders = self.leaders()
        sample = self.sample(leaders[self.table.level[leaders] < TOP], max(4, len(leaders) // 30))
        self.table.mark(sample)
        self.perform(SECOND_LOOK, sample)
        fell = bool(self.ask.ledger.done[self.arms.input[sample]].any())
        if fell:
            text = "An input that had seemed out of reach fell when checked, so the audit widened its search."
            self.note("widened", f"{text} Thorough effort may find more.")
        return fell
