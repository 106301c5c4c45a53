"""What the attacks that work inward from a fooling point have in common."""

from typing import NamedTuple

from torch import Tensor

from epsball.attacks.parts.bisection import draw_in
from epsball.attacks.parts.normal import halvings_for
from epsball.attacks.parts.starts import Source, find_start
from epsball.core.protocols import Oracle
from epsball.core.runs import Runs


class Edge(NamedTuple):
    x: Tensor  # just past the boundary
    finished: Tensor  # from the outset, where no start was found


def first_edge(ask: Oracle, runs: Runs, source: Source) -> Edge:
    x, found = find_start(ask, runs, source)
    rows = found.nonzero()[:, 0]
    x[rows] = draw_in(ask, runs[rows], x[rows], halvings_for(runs))
    return Edge(x, ~found)
