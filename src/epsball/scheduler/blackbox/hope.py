"""When to stop spending on an input that a fixed radius does not seem to reach."""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.runs import Runs


class Hope(NamedTuple):
    """Query attacks gain about as much with each doubling of their queries, or less."""

    least: float  # steps that every run gets
    patience: float  # how many times its recent gain a run may still be short of its goal

    def slower(self, times: float) -> Hope:
        return Hope(times * self.least, self.patience)

    def lost(self, runs: Runs, gap: Tensor, earlier: Tensor) -> Tensor:
        """`gap` is the least shortfall so far, and `earlier` comes from `recall`. All are [rows, 1]."""
        doublings = (runs.horizon / (runs.step + 1)).log2().clamp(1, 4)
        return (gap > self.patience * doublings * (earlier - gap)) & (runs.step + 1 >= self.least)


def recall(runs: Runs, gap: Tensor, earlier: Tensor) -> Tensor:
    """A running mean of the gap over the later steps, which lags by about a third of them."""
    return torch.lerp(earlier, gap, 2 / (runs.step + 2))
