"""How close each arm is to winning, and how much arms like it went on to gain."""

import math

import torch
from torch import Tensor

from epsball.scheduler.arms import Arms

LEAST_SCALE = 0.7  # of the usual one


class Standings:
    """Made once each input's first arm has run. An arm's level counts the ladder's moves that it has had."""

    def __init__(self, arms: Arms, levels: int) -> None:
        self.arms, self.clean = arms, arms.clean_margins()
        self.level = torch.zeros_like(arms.input).index_fill_(0, arms.first, 1)
        self.tries = torch.zeros_like(self.clean)  # moves after the ladder
        self._left_with = self.clean.new_full((len(self.clean), levels + 1, 2), math.nan)

    def margin(self) -> Tensor:
        """The best so far. It is negative, and an arm wins at 0."""
        margin = torch.maximum(self.arms.best, self.clean)
        # Any arm may have broken its input, in a step that was not kept; the one that leads must have.
        broken = self.arms.ask.ledger.done[self.arms.inputs]
        leaders = (self.arms.first + margin.view(-1, self.arms.each).argmax(1))[broken]
        margin[leaders] = margin[leaders].clamp_min(0)
        return margin

    def usual_removal(self) -> Tensor:
        return (self.margin() - self.clean)[self.level > 0].median()

    def scale(self) -> Tensor:
        """How much margin the radius is worth: what an arm has removed or, before it runs, its input's most.

        It is floored by what is usual, since a dead gradient removes nothing and proves nothing.
        """
        removed, each = self.margin() - self.clean, self.arms.each
        borrowed = removed.view(-1, each).amax(1).repeat_interleave(each)
        return torch.where(self.level > 0, removed, borrowed).clamp_min(
            LEAST_SCALE * self.usual_removal() + 1e-20
        )

    def need(self) -> Tensor:
        """Margin left over margin removed."""
        return (-self.margin() / self.scale()).clamp_min(0)

    def mark(self, chosen: Tensor) -> None:
        """Note where arms stand as they first run on from their level."""
        new = chosen[self._left_with[chosen, self.level[chosen], 0].isnan()]
        self._left_with[new, self.level[new]] = torch.stack([self.margin(), self.scale()], 1)[new]

    def gains(self, level: int) -> Tensor:
        """What arms went on to gain from `level`, in the units of `need`."""
        margin, scale = self._left_with[:, level].unbind(1)
        return ((self.margin() - margin) / scale)[~margin.isnan()]
