"""A block of inputs, and the runs that attack them."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from epsball.core.ball import Ball
from epsball.core.goal import Goal
from epsball.core.threat import Threat


@dataclass(frozen=True)
class Block:
    """The inputs that are searched together."""

    threat: Threat
    origin: Tensor  # [inputs, values]
    goal: Goal
    logits: Tensor  # the clean outputs; one-hot where the model gives labels alone
    prediction: Tensor
    bounds: tuple[Tensor, Tensor] | None = None  # like `origin`, where each input has its own

    def __len__(self) -> int:
        return len(self.origin)

    def runs(self, inputs: Tensor, horizon: int = 0, aim: Tensor | None = None) -> Runs:
        """One fresh run for each entry of `inputs`, which may repeat."""
        goal = self.goal[inputs] if aim is None else replace(self.goal[inputs], aim=aim)
        radius = self.origin.new_full((len(inputs), 1), self.threat.radius)
        tag = torch.arange(len(inputs), device=inputs.device)
        return Runs(self, inputs, goal, radius, torch.full_like(radius, horizon), tag)


@dataclass
class Runs:
    """A row is a run, not an input. Slicing is cheap, since the inputs are gathered on first use."""

    block: Block
    input: Tensor  # [rows], the number in the block
    goal: Goal
    radius: Tensor  # [rows, 1], as is the next
    horizon: Tensor
    tag: Tensor  # [rows], by which whoever started the runs knows them; at first their positions
    step: int = 0  # steps taken, by all alike. A tensor would have every step wait for the device

    def __len__(self) -> int:
        return len(self.input)

    def __getitem__(self, rows: Tensor | slice) -> Runs:
        return Runs(
            self.block,
            self.input[rows],
            self.goal[rows],
            self.radius[rows],
            self.horizon[rows],
            self.tag[rows],
            self.step,
        )

    @cached_property
    def ball(self) -> Ball:
        threat = self.block.threat
        centre = self.block.origin.index_select(0, self.input)
        if self.block.bounds is None:
            return Ball(threat.norm, centre, self.radius, threat.space.low, threat.space.high)
        low, high = (end.index_select(0, self.input) for end in self.block.bounds)
        return Ball(threat.norm, centre, self.radius, low, high)

    @property
    def progress(self) -> Tensor:
        """[rows, 1]: 0 at the first step, short of 1 at the last."""
        return self.step / self.horizon
