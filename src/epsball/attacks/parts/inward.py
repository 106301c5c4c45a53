"""What the attacks that work inward from a fooling point have in common."""

from typing import NamedTuple

from torch import Tensor

from epsball.attacks.parts.bisection import draw_in
from epsball.attacks.parts.normal import AT_ONCE, halvings_for
from epsball.attacks.parts.starts import Source, find_start
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs


class Edge(NamedTuple):
    x: Tensor  # just past the boundary
    finished: Tensor  # from the outset, where no start was found


def first_edge(ask: Oracle, runs: Runs, source: Source) -> Edge:
    x, found = find_start(ask, runs, source)
    rows = found.nonzero()[:, 0]
    x[rows] = draw_in(ask, runs[rows], x[rows], halvings_for(runs))
    return Edge(x, ~found)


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
