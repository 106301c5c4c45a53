"""The racers. An arm is an input and a class to push it toward."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.goal import Goal, without
from epsball.core.losses import Loss
from epsball.core.protocols import Attack
from epsball.core.runs import Runs
from epsball.engine.driver import drive
from epsball.engine.oracle import BlockOracle

RIVALS = 9  # classes by clean score, as many as AutoAttack tries
LATE_RIVALS = 2  # with more classes than that: those that rose most under the first steps


class Arms:
    """The arms of a block's open inputs, flat over [inputs, arms of each], likeliest class first.

    With a target, or many classes, an input's first arm is free: it works against all rivals at once.
    """

    def __init__(self, ask: BlockOracle) -> None:
        self.ask, self.inputs = ask, ask.ledger.pending()
        self.logits, self.goal = ask.clean_logits(self.inputs).nan_to_num(), ask.block.goal[self.inputs]
        others, own = self.logits.shape[1] - 1, self.goal.subject[:, None]
        self.has_free = self.goal.targeted or others > RIVALS
        self.late = 0 if self.goal.targeted else max(0, min(LATE_RIVALS, others - RIVALS))
        classes = without(self.logits, self.goal.label).topk(min(RIVALS, others)).indices
        if self.has_free:
            classes = own if self.goal.targeted else torch.cat([own, classes, own.expand(-1, self.late)], 1)
        self.each = classes.shape[1]
        self.input, self.aim = self.inputs.repeat_interleave(self.each), classes.flatten()
        self.first = torch.arange(len(self.inputs), device=own.device) * self.each
        self.best = self.logits.new_full((len(self.input),), -math.inf)  # of whatever the search raises
        self.reached = self.best.clone()  # the same, in the last run alone
        self.points = self.logits.new_empty((len(self.input), ask.block.origin.shape[1]))  # touched as needed
        # Cross-entropy weighs rivals well when the usual margin is about 5, whatever the logits' scale.
        self.temperature = max(float(self.goal.margin(self.logits).abs().median()) / 5, 1e-12)

    def clean_margins(self) -> Tensor:
        aims = self.aim.view(-1, self.each)
        aimed = self.logits.gather(1, aims) - self.logits.gather(1, self.goal.label[:, None])
        free = aims == self.goal.subject[:, None]
        return torch.where(free, self.goal.margin(self.logits)[:, None], aimed).flatten().clamp_max(0)

    def margin(self, logits: Tensor, goal: Goal) -> Tensor:
        if not self.has_free:
            return losses.margin(logits, goal)
        return torch.where(goal.aim == goal.subject, goal.margin(logits), losses.margin(logits, goal))

    def loss(self, softness: float) -> Loss:
        """The margin, but for a free arm a soft one, which does not zigzag between tied rivals."""
        temperature = self.temperature * softness

        def soft(logits: Tensor, goal: Goal) -> Tensor:
            value = losses.log_odds(logits / temperature, goal) * temperature
            return torch.where(goal.aim == goal.subject, value, losses.margin(logits, goal))

        return soft if self.has_free else losses.margin

    def open(self) -> Tensor:
        """Per arm, whether its input is still open and may be asked about."""
        going = ~self.ask.ledger.done[self.inputs] & (self.ask.left(self.ask.block.runs(self.inputs)) > 1)
        return going.repeat_interleave(self.each)

    def best_points(self, runs: Runs) -> Tensor:
        points = self.points.index_select(0, runs.tag)
        fresh = (self.best[runs.tag] == -math.inf).nonzero()[:, 0]
        return points.index_copy_(0, fresh, runs.ball.centre.index_select(0, fresh))

    def keep(self, runs: Runs, x: Tensor, value: Tensor, logits: Tensor) -> None:
        """Note what a step reached."""
        self.reached[runs.tag] = torch.fmax(self.reached[runs.tag], value)
        rows = (value > self.best[runs.tag]).nonzero()[:, 0]
        self.best[runs.tag[rows]] = value[rows]
        self.points.index_copy_(0, runs.tag[rows], x if len(rows) == len(x) else x.index_select(0, rows))
        if self.late:
            aims, places = self.aim.view(-1, self.each), runs.tag // self.each
            unclaimed = logits.nan_to_num().scatter(1, aims[places, : -self.late], -math.inf)
            aims[places, -self.late :] = unclaimed.topk(self.late).indices

    def run(self, attack: Attack[Any], chosen: Tensor, to_the_end: bool = False) -> Tensor:
        """Step these arms, and return the best that each reached. The first run must be of `first`."""
        self.reached[chosen] = -math.inf
        runs = self.ask.block.runs(self.input[chosen], attack.horizon, self.aim[chosen])
        drive(self.ask, attack, replace(runs, tag=chosen), to_the_end=to_the_end)
        self.late = 0
        return self.reached[chosen]
