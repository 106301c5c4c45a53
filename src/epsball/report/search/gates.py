"""Release gates: a floor under one figure of a result."""

import math
from dataclasses import dataclass

from epsball.core.result import Outcome
from epsball.report.parts.phrases import percent, score, size
from epsball.report.search.tallies import seeks_smallest


@dataclass(frozen=True)
class Gate:
    figure: str  # "robust_accuracy" or "median_distance"
    floor: float

    def unknown(self, outcome: Outcome) -> str | None:
        """Why the figure cannot be held against the floor."""
        value = getattr(outcome, self.figure)
        if not outcome.complete:
            return "the run is incomplete"
        if self.figure == "median_distance" and not seeks_smallest(outcome):
            return "the search did not seek the smallest change"
        if math.isnan(value):
            return "there was nothing to attack"
        if math.isinf(value) and outcome.setup.eps is None:
            return "the search found too few examples for a median"
        return None

    def passed(self, outcome: Outcome) -> bool:
        # Distances are float32, so exactly 2/255 can come out a hair under a floor of 2/255.
        slack = 1e-4 if self.figure == "median_distance" else 0
        return self.unknown(outcome) is None and getattr(outcome, self.figure) >= self.floor * (1 - slack)

    def sentence(self, outcome: Outcome) -> str:
        def shown(value: float) -> str:
            if self.figure == "robust_accuracy":
                return percent(value)
            return size(outcome.setup, value) if math.isfinite(value) else "beyond the radius"

        name = self.figure.replace("_", " ").replace("accuracy", score(outcome.setup))
        found = self.unknown(outcome) or f"it is {shown(getattr(outcome, self.figure))}"
        state = "passed" if self.passed(outcome) else "failed"
        return f"Gate {state}: {name} must be at least {shown(self.floor)}, and {found}."
