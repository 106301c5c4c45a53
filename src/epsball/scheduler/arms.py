"""The racers. An arm is an input and a class to push it toward."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.goal import Goal, pick, without
from epsball.core.runs import Block, Runs

RIVALS = 9  # classes by clean score, as many as AutoAttack tries
LATE_RIVALS = 3  # with more classes than that: those that rose most under the first steps


def lead(logits: Tensor, goal: Goal) -> Tensor:
    """An arm's margin. One that aims at its own label is free: it takes whichever class leads."""
    if goal.targeted or goal.aim is None:
        return goal.margin(logits)
    return torch.where(goal.aim == goal.label, goal.margin(logits), losses.margin(logits, goal))


def rivals(block: Block, inputs: Tensor, logits: Tensor) -> Tensor:
    """[inputs, arms] classes to aim at, likeliest first."""
    goal = block.goal[inputs]
    if goal.targeted:
        return goal.subject[:, None]
    classes = without(logits.nan_to_num(), goal.label).topk(min(RIVALS, logits.shape[1] - 1)).indices
    if logits.shape[1] - 1 <= RIVALS:
        return classes
    free = goal.label[:, None]
    return torch.cat([free, classes, free.expand(-1, min(LATE_RIVALS, logits.shape[1] - 1 - RIVALS))], 1)


class Arms:
    """Flat over [inputs, arms per input]. Margins are negative, and an arm wins at 0."""

    def __init__(self, block: Block, inputs: Tensor, logits: Tensor, levels: int) -> None:
        self.block, self.logits = block, logits
        classes = rivals(block, inputs, logits)
        self.each = classes.shape[1]
        self.has_free = block.goal.targeted or self.each > RIVALS
        self.awaits_rivals = self.each > RIVALS
        self.input, self.aim = inputs.repeat_interleave(self.each), classes.flatten()
        self.first = torch.arange(len(inputs), device=inputs.device) * self.each
        self.clean = self._clean_margins()
        self.best = self.clean.clone()
        self.level = torch.zeros_like(self.input)  # how many of the ladder's moves it has had
        self.tries = torch.zeros_like(self.best)  # moves after the ladder
        # Its margin and scale on leaving each level, to learn how much is still to gain from there.
        self.left_with = self.best.new_full((len(self.best), levels + 1, 2), math.nan)
        self.points = block.origin.new_empty((len(self.input), block.origin.shape[1]))  # touched only as needed

    def _clean_margins(self) -> Tensor:
        goal, aims = self.block.goal[self.input[self.first]], self.aim.view(-1, self.each)
        aimed = self.logits.gather(1, aims) - pick(self.logits, goal.label)[:, None]
        free = (aims == goal.label[:, None]) | goal.targeted
        return torch.where(free, goal.margin(self.logits)[:, None], aimed).flatten().clamp_max(0)

    def add_late_rivals(self, rows: Tensor, logits: Tensor) -> None:
        """Fill the last arms of these inputs with the classes that lead in `logits` and have no arm yet."""
        late = self.each - 1 - RIVALS
        aims = self.aim.view(-1, self.each)
        aims[rows, -late:] = logits.nan_to_num().scatter(1, aims[rows], -math.inf).topk(late).indices
        self.clean = self._clean_margins()
        self.best = torch.where(self.level == 0, self.clean, self.best)

    def runs(self, arms: Tensor, horizon: int) -> Runs:
        return replace(self.block.runs(self.input[arms], horizon, self.aim[arms]), tag=arms)

    def scale(self) -> Tensor:
        """How much margin each arm's radius is worth: what it has removed, or before a run, its input's most.

        It is floored by what is usual, since a dead gradient removes nothing and proves nothing.
        """
        removed, ran = self.best - self.clean, self.level > 0
        usual = removed[ran].median() if bool(ran.any()) else removed.new_ones(())
        borrowed = removed.view(-1, self.each).amax(1).repeat_interleave(self.each)
        return torch.where(ran, removed, borrowed).clamp_min(FLOOR * usual).clamp_min(1e-20)

    def need(self) -> Tensor:
        """Margin left over margin removed."""
        return (-self.best / self.scale()).clamp_min(0)

    def gains(self, level: int) -> Tensor:
        """What arms went on to gain after leaving `level`, in the units of `need`."""
        margin, scale = self.left_with[:, level].unbind(1)
        return ((self.best - margin) / scale)[~margin.isnan()]


FLOOR = 0.7
