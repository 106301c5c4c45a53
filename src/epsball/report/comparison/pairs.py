"""Two results on the same inputs. Only inputs on which they differ say anything about which is better."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from epsball.report.parts.intervals import Z

LEVEL = 0.05
TIE = 0.01  # distances this close count as equal, since a search is no more exact


@dataclass(frozen=True)
class Paired:
    inputs: int
    better: int
    worse: int
    p_worse: float  # the chance of so many worse, were both models equally good
    p_better: float

    @classmethod
    def of(cls, baseline: np.ndarray, other: np.ndarray) -> Paired:
        """The exact sign test of scores where higher is better. On yes or no, that is McNemar's test."""
        better, worse = int((other > baseline * (1 + TIE)).sum()), int((baseline > other * (1 + TIE)).sum())
        p_worse, p_better = (float(bdtr(few, better + worse, 0.5)) for few in (better, worse))
        return cls(len(baseline), better, worse, p_worse, p_better)

    @property
    def verdict(self) -> str:
        return "worse" if self.p_worse < LEVEL else "better" if self.p_better < LEVEL else "no clear change"

    @property
    def interval(self) -> tuple[float, float]:
        """Of the change in a share, at 95% (Agresti and Min, 2005)."""
        total, net = self.inputs + 2, self.better - self.worse
        half = Z * math.sqrt(self.better + self.worse + 1 - net * net / total) / total
        return max(-1.0, net / total - half), min(1.0, net / total + half)
