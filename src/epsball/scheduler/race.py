"""The audit at a fixed radius: arms race, and the passes go to those that might still win."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from epsball.engine.oracle import BlockOracle
from epsball.engine.search import Search
from epsball.scheduler.arms import Arms
from epsball.scheduler.moves import LADDER, LONG_REPEATS, REPEATS, Chooser, Move
from epsball.scheduler.track import Track

TOP = len(LADDER)
BLURS = (0.03, 0.1, 0.25, 0.5, 0.9)
TRIAL = Move("trial of the blur", 3, "input")


@dataclass(frozen=True)
class Phase:
    """Each effort runs the phases of those below it first, so more effort is never weaker."""

    passes: float  # the most for each unbroken input, counted from the block's start
    least: float  # for the block, however few are left
    caution: float  # an arm races on while it needs less than this multiple of the most that any has gained
    repeats: tuple[Move, ...] = ()
    tries: int = 0


PHASES = (
    Phase(30, 0, 1.0),
    Phase(165, 5000, 1.5, REPEATS, 6),
    Phase(4000, 170_000, 4.0, LONG_REPEATS, 200),
)
PER_INPUT = 12  # passes for the inputs that fall early
PER_LATE = 40
SHARES = (0.3, 0.35, 0.45)  # of what is left of the budget, the most that each level may take
PRIOR = (2.0, 0.6, 0.3, 0.12)  # gains to expect from each level, until many arms have shown theirs


class Race(Search):
    stop = "first"
    through = True

    def __init__(self, effort: int) -> None:
        super().__init__()
        self.phases = PHASES[: effort + 1]
        self.passes = self.phases[-1].passes / 2
        self.smoothing: float | None = None

    def run(self, ask: BlockOracle) -> None:
        inputs = ask.ledger.pending()
        if not len(inputs):
            return
        self.ask, self.began, self.attacked = ask, ask.meter.passes, len(inputs)
        self.arms = arms = Arms(ask.block, inputs, ask.clean_logits(inputs), TOP)
        self.track = Track(ask, arms)
        self.chooser = Chooser()
        self.advance(arms.first, 0)
        arms.awaits_rivals = False
        if self.smoothing is None and len(ask.ledger.pending()):
            self.smoothing = self.find_smoothing()
        for phase in self.phases:
            for _ in range(2 if phase.repeats else 1):
                for level in range(TOP):
                    chosen = self.contenders(level, phase, SHARES[level] * self.spare(phase) / LADDER[level].passes)
                    self.advance(chosen, level)
                for _ in range(2):
                    self.repeat(phase)
            while self.repeat(phase):
                pass

    def spare(self, phase: Phase) -> float:
        left = len(self.ask.ledger.pending())
        late = int(((self.arms.level.view(-1, self.arms.each) > 1).any(1) & self.ask.ledger.done[self.arms.input[self.arms.first]]).sum())
        budget = max(phase.passes * left + PER_INPUT * self.attacked + PER_LATE * late, min(phase.least, phase.least * left / 5))
        return budget - (self.ask.meter.passes - self.began)

    def hope(self, level: int, phase: Phase) -> float:
        """The most that an arm at this level might still gain."""
        gains = self.arms.gains(level)
        seen = float(gains.max()) if len(gains) else 0.0
        later = self.hope(level + 1, phase) if level < TOP else 0.0
        return max(phase.caution * (seen + PRIOR[level] / math.sqrt(1 + len(gains) / 4)), later)

    def contenders(self, level: int, phase: Phase, most: float) -> Tensor:
        arms = self.arms
        need = arms.need()
        able = self.track.open() & (arms.level == level) & (need < self.hope(level, phase))
        if level == TOP:
            able &= arms.tries < phase.tries
            need = (need + 0.01) * (1 + arms.tries)
        chosen = able.nonzero()[:, 0]
        return chosen[need[chosen].argsort(stable=True)[: max(0, int(most))]]

    def advance(self, chosen: Tensor, level: int) -> None:
        if len(chosen):
            self.perform(LADDER[level], chosen, level)
            self.arms.level[chosen] = level + 1

    def perform(self, move: Move, chosen: Tensor, level: int) -> None:
        arms = self.arms
        new = chosen[arms.left_with[chosen, level, 0].isnan() & bool((arms.level > 0).any())]
        arms.left_with[new, level] = torch.stack([arms.best, arms.scale()], 1)[new]
        with self.move(self.ask, move.name, len(chosen)):
            self.track.run(move, chosen, BLURS[0] if self.smoothing is None else self.smoothing)

    def repeat(self, phase: Phase) -> bool:
        """One more move for the closest arms. False if none deserves it, or the budget is spent."""
        if not phase.repeats:
            return False
        arms, move = self.arms, self.chooser.choose(phase.repeats)
        affordable = self.spare(phase) / move.passes
        chosen = self.contenders(TOP, phase, min(affordable, max(16, affordable / 4)))
        if not len(chosen):
            return False
        before, passes = arms.need()[chosen], self.ask.meter.passes
        self.perform(move, chosen, TOP)
        arms.tries[chosen] += 1
        closed = (before - arms.need()[chosen]) / (before + 0.01)
        self.chooser.learn(move, float(closed.clamp_min(0).sum()), self.ask.meter.passes - passes)
        return True

    def find_smoothing(self) -> float:
        """The blur under which a few arms get furthest in a few steps."""
        arms = self.arms
        if not self.ask.contact.survey.has_kinks:
            return 0.0
        near = arms.first[self.track.open()[arms.first]]
        near = near[arms.need()[near].argsort(stable=True)]
        near = near[torch.linspace(0, (len(near) - 1) * 0.6, min(len(near), 16), device=near.device).round().long().unique()]
        if not len(near):
            return BLURS[0]
        clean, scale = arms.clean[near], arms.scale()[near]
        heights: list[float] = []
        with self.move(self.ask, TRIAL.name, len(near)):
            for blur in BLURS:
                reached = self.track.run(TRIAL, near, blur, to_the_end=True)
                heights.append(float(((reached - clean) / scale).nan_to_num(0, 0, 0).mean()))
                if heights[-1] < 0.97 * max(heights):
                    break
        return BLURS[heights.index(max(heights))]
