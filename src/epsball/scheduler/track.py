"""Running a move on some arms, and keeping what they reached."""

import math

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.goal import Goal
from epsball.core.runs import Runs
from epsball.engine.driver import drive
from epsball.engine.oracle import BlockOracle
from epsball.scheduler.arms import Arms, lead
from epsball.scheduler.climb import Climb
from epsball.scheduler.moves import LADDER, Move


class Track:
    def __init__(self, ask: BlockOracle, arms: Arms) -> None:
        self.ask, self.arms = ask, arms
        # Cross-entropy weighs the rivals well when logits are about ten apart, whatever their true scale.
        self.temperature = max(float(arms.clean[arms.first].abs().median()) / 5, 1e-12)

    def open(self) -> Tensor:
        """Per arm, whether its input is still unbroken and may be asked about."""
        going = ~self.ask.ledger.done
        if self.ask.meter.limit is not None:
            going &= self.ask.left(self.ask.block.runs(torch.arange(len(going), device=going.device))) > 1
        return going[self.arms.input]

    def loss(self, logits: Tensor, goal: Goal) -> Tensor:
        if not self.arms.has_free:
            return losses.margin(logits, goal)
        soft = losses.log_odds(logits / self.temperature, goal)
        return soft if goal.targeted else torch.where(goal.aim == goal.label, soft, losses.margin(logits, goal))

    def run(self, move: Move, chosen: Tensor, smoothing: float, to_the_end: bool = False) -> Tensor:
        """Returns the highest margin that each arm reached in this move alone."""
        ask, arms = self.ask, self.arms
        reached = torch.full_like(arms.best, -math.inf)
        fresh = chosen[arms.level[chosen] == 0]
        arms.points[fresh] = ask.block.origin[arms.input[fresh]]

        def start(runs: Runs) -> Tensor:
            ball = runs.ball
            if move.start == "corner":
                noise = torch.empty_like(ball.centre).uniform_(-1, 1, generator=ask.generator)
                return ball.project(ball.norm.steepest(noise).mul_(ball.radius).add_(ball.centre))
            return ball.centre if move.start == "input" else arms.points.index_select(0, runs.tag)

        def seen(runs: Runs, x: Tensor, logits: Tensor) -> None:
            margin = (lead if arms.has_free else losses.margin)(logits, runs.goal)
            reached[runs.tag] = torch.fmax(reached[runs.tag], margin)
            rows = (margin > arms.best[runs.tag]).nonzero()[:, 0]
            if len(rows):
                arms.best[runs.tag[rows]] = margin[rows]
                arms.points.index_copy_(0, runs.tag[rows], x if len(rows) == len(x) else x.index_select(0, rows))
            if move is LADDER[0] and arms.awaits_rivals and float(runs.step[0]) == move.steps:
                arms.add_late_rivals(runs.tag // arms.each, logits)

        climb = Climb(move.steps, move.rate, smoothing * move.blur, self.loss, start, seen)
        ask.precise = move.precise
        drive(ask, climb, arms.runs(chosen, climb.horizon), to_the_end=to_the_end)
        return reached[chosen]
