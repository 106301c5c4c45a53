"""What the attacks that work inward from a fooling point have in common."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.bisection import draw_in
from epsball.attacks.parts.normal import AT_ONCE, halvings_for
from epsball.attacks.parts.starts import Source, find_start
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

MOST_RETREATS = 12


class Edge(NamedTuple):
    x: Tensor  # just past the boundary
    finished: Tensor  # from the outset, where no start was found


def first_edge(ask: Oracle, runs: Runs, source: Source) -> Edge:
    x, found = find_start(ask, runs, source)
    rows = found.nonzero()[:, 0]
    x[rows] = draw_in(ask, runs[rows], x[rows], halvings_for(runs))
    return Edge(x, ~found)


def retreat(ask: Oracle, runs: Runs, x: Tensor, path: Callable[[float], Tensor]) -> Tensor:
    """The first point that fools among those at 1, 1/2, 1/4, … along `path`, or else `x`."""
    x, rows = x.clone(), torch.arange(len(runs), device=x.device)
    for turn in range(MOST_RETREATS):
        tried = path(0.5**turn)[rows]
        fooled = ask.fooled(runs[rows], tried)
        x[rows[fooled]] = tried[fooled]
        if not len(rows := rows[~fooled]):
            break
    return x


class AlongNormals(Attack[Edge]):
    """Sets out from the boundary, and estimates its normal from labels at each step."""

    access = "labels"
    minimises = True

    start: Source

    @property
    def footprint(self) -> int:
        return AT_ONCE

    def init(self, ask: Oracle, runs: Runs) -> Edge:
        return first_edge(ask, runs, self.start)
