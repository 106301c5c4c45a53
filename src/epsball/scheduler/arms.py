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
from epsball.engine.searching.driver import drive
from epsball.engine.searching.ledger import winners
from epsball.engine.searching.oracle import BlockOracle

RIVALS = 9  # classes by clean score, as many as AutoAttack tries
LATE_RIVALS = 2  # with more classes than that: those that rose most under the first steps


class Arms:
    """The arms of a block's open inputs, flat over [inputs, arms of each], likeliest class first.

    A free arm works against all rivals at once. Toward a target an input has one arm, and it is free.
    With many classes the first arm is free for its first run, which shows the classes worth an arm.
    """

    def __init__(self, ask: BlockOracle) -> None:
        self.ask, self.inputs = ask, ask.ledger.pending()
        self.logits, self.goal = ask.clean_logits(self.inputs).nan_to_num(), ask.block.goal[self.inputs]
        others = self.logits.shape[1] - 1
        self.free = self.goal.targeted or others > RIVALS
        classes = without(self.logits, self.goal.label).topk(min(RIVALS + LATE_RIVALS, others)).indices
        classes = self.goal.subject[:, None] if self.goal.targeted else classes
        self.each = classes.shape[1]
        self.input, self.aim = self.inputs.repeat_interleave(self.each), classes.flatten()
        self.first = torch.arange(len(self.inputs), device=classes.device) * self.each
        self.best = self.logits.new_full((len(self.input),), -math.inf)  # of whatever the search raises
        self.reached = self.best.clone()  # the same, in the last run alone
        self.points = self.logits.new_empty((len(self.input), ask.block.origin.shape[1]))  # touched as needed
        # Cross-entropy weighs rivals well when the usual margin is about 5, whatever the logits' scale.
        self.temperature = max(float(self.goal.margin(self.logits).abs().median()) / 5, 1e-12)

    def clean_margins(self) -> Tensor:
        if self.goal.targeted:
            return self.goal.margin(self.logits).clamp_max(0)
        aimed = self.logits.gather(1, self.aim.view(-1, self.each))
        return (aimed - self.logits.gather(1, self.goal.label[:, None])).flatten().clamp_max(0)

    def margin(self, logits: Tensor, goal: Goal) -> Tensor:
        return goal.margin(logits) if self.free else losses.margin(logits, goal)

    def loss(self, softness: float) -> Loss:
        """The margin, but for free arms a soft one, which does not zigzag between tied rivals."""
        temperature = self.temperature * softness

        def soft(logits: Tensor, goal: Goal) -> Tensor:
            return losses.log_odds(logits / temperature, goal) * temperature

        return soft if self.free else losses.margin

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
        self.reached.scatter_reduce_(0, runs.tag, value.masked_fill(value.isnan(), -math.inf), "amax")
        rows = (value > self.best[runs.tag]).nonzero()[:, 0]
        if self.doubled:
            rows = rows[winners(runs.tag[rows], value[rows])]
        self.best[runs.tag[rows]] = value[rows]
        self.points.index_copy_(0, runs.tag[rows], x if len(rows) == len(x) else x.index_select(0, rows))
        if self.free and not self.goal.targeted:
            self._choose_rivals(runs.tag[rows] // self.each, logits[rows].nan_to_num())

    def _choose_rivals(self, places: Tensor, logits: Tensor) -> None:
        """The class leading where the free arm got to, the likeliest clean ones, and the next that rose."""
        label = self.goal.label[places]
        scores = without(logits, label)
        leader = scores.argmax(1, keepdim=True)
        likeliest = without(self.logits[places], label).topk(RIVALS).indices
        scores.scatter_(1, likeliest, 1e30).scatter_(1, leader, math.inf)
        self.aim.view(-1, self.each)[places] = scores.topk(self.each).indices

    def run(self, attack: Attack[Any], chosen: Tensor, to_the_end: bool = False) -> Tensor:
        """Step these arms, and return the best that each reached. The first run must be of `first`."""
        self.reached[chosen], self.doubled = -math.inf, len(chosen.unique()) < len(chosen)
        runs = self.ask.block.runs(self.input[chosen], attack.horizon, self.aim[chosen])
        drive(self.ask, attack, replace(runs, tag=chosen), to_the_end=to_the_end)
        self.free = self.goal.targeted
        return self.reached[chosen]
