"""The outsider's *rows*: flat points of the space or, for a table, whole records as cells."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from epsball.core.goal import Goal
from epsball.core.runs import Block
from epsball.core.space import Space
from epsball.core.table import Table
from epsball.core.table_space import Anchor, TableSpace
from epsball.core.threat import Threat
from epsball.engine.tables import reach
from epsball.substitutes.networks import Columns


@dataclass(frozen=True)
class Patch:
    """Some rows, and the points around them that an attack may move."""

    space: Space
    origin: Tensor
    anchor: Anchor | None = None

    @classmethod
    def around(cls, rows: Tensor, threat: Threat) -> Patch:
        if isinstance(threat.space, TableSpace):
            anchor = Anchor(threat.space, rows, reach(threat))
            return cls(threat.space, anchor.origin, anchor)
        return cls(threat.space, rows)

    @property
    def inputs(self) -> Tensor:
        return torch.arange(len(self.origin), device=self.origin.device)

    def block(self, threat: Threat, goal: Goal) -> Block:
        bounds = None if self.anchor is None else (self.anchor.low, self.anchor.high)
        return Block(threat, self.origin, goal, self.origin[:, :0], goal.label, bounds)

    def rows(self, x: Tensor) -> Tensor:
        """The valid row for each input's point."""
        if self.anchor is None:
            return self.space.snap(x.clamp(self.space.low, self.space.high))
        return self.anchor.records(self.inputs, x)

    def features(self, front: nn.Module, inputs: Tensor, x: Tensor) -> Tensor:
        """What the copy's first layer makes of these points, with a gradient for each value of the space."""
        if self.anchor is None:
            return front(x.view(len(x), *self.space.shape))
        assert isinstance(front, Columns)
        features = front(self.anchor.records(inputs, x))
        # A category's number has no slope, but the step from its own one-hot value to another has.
        zero, slope = x - x.detach(), torch.zeros_like(features)
        for values, columns, _ in self.anchor.space.choices:
            places = len(front.numbers) + (front.owners == columns[0]).nonzero()[:, 0]
            if len(places):
                moves, own = zero[:, values], self.origin[inputs, values]
                slope[:, places] = moves - moves.sum(1, keepdim=True) * own
        return features + slope


def row_shape(space: Space) -> tuple[int, ...]:
    return (len(space.table.columns),) if isinstance(space, TableSpace) else space.shape


def category_counts(table: Table | None) -> list[int] | None:
    return None if table is None else [len(each.categories or ()) for each in table.columns]
