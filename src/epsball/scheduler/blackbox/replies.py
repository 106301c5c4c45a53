"""Scores that hide something: rounded, saturated, or cut to the top few."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from epsball.core.outputs import FLOOR

SEEN_ROWS = 256
LEAST_LEFTOVER = 3e-8  # what float32 can tell of the probability that a reply leaves out


@dataclass(frozen=True)
class Replies:
    probabilities: bool
    step: float  # of the rounding; 0 where there is none
    top: int  # the number of classes shown, where it is not all; else 0
    saturated: bool

    @classmethod
    def of(cls, clean: Tensor, probabilities: bool) -> Replies:
        """Judge from the clean logits, which cost no further query."""
        clean = clean[clean.isfinite().all(1)][:SEEN_ROWS].double()
        hidden = cls(probabilities, 0, 0, False).hidden(clean)
        values = (clean.exp() if probabilities else clean).masked_fill(hidden, 0)
        shown = (~hidden).sum(1)
        step = rounding_step(values[~hidden & (values != 1)], probabilities)
        # Underflow hides classes too, but not equally many in each row, and only beyond tiny ones.
        least = values.masked_fill(hidden, 1).amin(1)
        abrupt = bool(((least > 1e-20) & (least < 1)).any()) or not probabilities
        top = int(shown.max()) if abrupt and not step and bool(hidden.any(1).all()) and len(shown) else 0
        top *= float((shown == top).float().mean()) > 0.8
        saturated = bool(len(shown)) and not top and float((shown == 1).float().mean()) > 0.1
        return cls(probabilities, step, top, saturated)

    @property
    def plain(self) -> bool:
        return not (self.step or self.top or self.saturated)

    def remarks(self) -> dict[str, str]:
        found = {}
        if self.step:
            found["rounded-scores"] = (
                f"The model's scores are rounded to steps of {self.step:g}, which hides small changes. "
                "The search used larger probes, and also worked inward from the boundary."
            )
        if self.top:
            found["top-scores"] = (
                f"The model gives scores for its top {self.top} classes only. The search followed those, "
                "and the probability left over for the rest."
            )
        if self.saturated:
            found["saturated-scores"] = (
                "On many inputs the model gives one class all the probability, which says no more than a "
                "label. For those the search worked inward from the boundary, as it does from labels."
            )
        return found

    def hidden(self, logits: Tensor) -> Tensor:
        return logits <= (math.log(FLOOR) + 0.01 if self.probabilities else -1e29)

    def filled(self, logits: Tensor) -> Tensor:
        """Hidden scores as the most that they could be, so that none jumps as it comes into view."""
        hidden = self.hidden(logits)
        if self.plain and (self.probabilities or not bool(hidden.any())):
            return logits
        most = logits.masked_fill(hidden, torch.inf).amin(-1, keepdim=True) - 0.01
        if self.probabilities and self.top < 2:
            leftover = 1 - logits.exp().sum(-1, keepdim=True)
            most = most.minimum(leftover.clamp_min(self.step / 3 or LEAST_LEFTOVER).log())
        return torch.where(hidden, most, logits)


def rounding_step(values: Tensor, probabilities: bool) -> float:
    """The coarsest decimal step that all values lie on, if chance cannot explain it."""
    error = (2e-6 if probabilities else 2e-7) * values.abs()  # of float32, and of the trip through a log
    for digits in range(1 if probabilities else 0, 7):
        step = 10.0**-digits
        if bool(((values - (values / step).round() * step).abs() <= error).all()):
            chance = (2 * error / step).clamp(1e-9, 1).log().sum()
            return step if chance < math.log(1e-3) else 0.0
    return 0.0
