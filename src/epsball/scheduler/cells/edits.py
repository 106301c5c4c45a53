"""A change to a row as one edit for each column, so that a category is a single decision."""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.ball import Ball
from epsball.core.norms import L0, L2, TINY, Linf, Norm
from epsball.core.space import Space
from epsball.core.table_space import TableSpace, whole_steps


class Edits(NamedTuple):
    value: Tensor  # [..., columns]: which value of the space moves; for a category, the new option
    move: Tensor  # and by how much

    def where(self, condition: Tensor, other: Edits) -> Edits:
        return Edits(self.value.where(condition, other.value), self.move.where(condition, other.move))

    def pick(self, places: Tensor) -> Edits:
        """From [rows, candidates, columns], one candidate for each row."""
        rows = torch.arange(len(places), device=places.device)
        return Edits(self.value[rows, places], self.move[rows, places])


class Columns:
    """Each value of an array is a column of its own."""

    def __init__(self, space: Space, norm: Norm) -> None:
        self.choices = [each.values for each in space.choices] if isinstance(space, TableSpace) else []
        self.numbers = self.choices[0].start if self.choices else space.values
        starts = [*range(self.numbers), *(each.start for each in self.choices), space.values]
        edges = torch.tensor(starts, device=space.low.device)
        self.first, self.width = edges[:-1], edges.diff()
        self.count, self.norm = len(self.first), norm
        self.is_choice = self.first >= self.numbers
        self.steps = space.steps[self.first]
        self.power = 2 if isinstance(norm, L2) else 1

    def of(self, change: Tensor) -> Edits:
        """The edits that a change, [..., values], stands for."""
        value = self.first.expand(*change.shape[:-1], -1).clone()
        for at, values in enumerate(self.choices, self.numbers):
            value[..., at] += change[..., values].argmax(-1)
        return Edits(value, self.inward(change.gather(-1, value)))

    def change(self, edits: Edits, values: int) -> Tensor:
        if not self.choices:
            return edits.move
        return edits.move.new_zeros(*edits.move.shape[:-1], values).scatter_(-1, edits.value, edits.move)

    def inward(self, move: Tensor, steps: Tensor | None = None) -> Tensor:
        steps = self.steps if steps is None else steps
        return torch.where(steps > 0, whole_steps(move, steps) * steps, move)

    def room(self, ball: Ball) -> tuple[Tensor, Tensor]:
        """How far each column may fall and rise."""
        return self.of(ball.below).move, self.of(ball.above).move

    def cost(self, move: Tensor) -> Tensor:
        """Each edit's part of the distance, in a form that adds up under all norms but L∞."""
        return (move != 0).float() if isinstance(self.norm, L0) else move.abs() ** self.power

    def fit(self, move: Tensor, radius: Tensor, generator: torch.Generator) -> Tensor:
        """Bring edits within a radius: drop some that cannot shrink, at random, and shrink the rest."""
        if isinstance(self.norm, Linf):
            return self.inward(move.clamp(-radius, radius))
        budget = radius**self.power * (1 + 1e-6)
        rigid = (self.is_choice | isinstance(self.norm, L0)) & (move != 0)
        if bool((rigid.sum(-1, keepdim=True) > budget).any()):
            lots = torch.rand(move.shape, generator=generator, device=move.device).masked_fill_(~rigid, 2)
            dropped = rigid & (lots.argsort(-1).argsort(-1) + 1 > budget)
            move, rigid = move.masked_fill(dropped, 0), rigid & ~dropped
        left = (radius**self.power - rigid.sum(-1, keepdim=True)).clamp_min(0)
        used = self.cost(move).masked_fill_(rigid, 0).sum(-1, keepdim=True)
        share = (left / used.clamp_min(TINY)).clamp_max(1) ** (1 / self.power)
        return torch.where(rigid, move, self.inward(move * share))
