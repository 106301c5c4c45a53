"""The verdict of the user's own, untouched model."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.goal import Goal
from epsball.core.outputs import predicted
from epsball.engine.meter import Meter

DRAWS = 15  # a random model is judged by most of these
FIRM_DRAWS = 13  # with fewer, a fresh count too often comes out the other way


class Verdict(NamedTuple):
    logits: Tensor  # a random model's mean
    prediction: Tensor
    fooled: Tensor
    firm: Tensor  # fooled by more than noise, so that it holds in another batch or draw


@dataclass
class Judge:
    meter: Meter
    draws: int
    precision: float  # see `Contact`, for this and the next
    floor: float
    scale: float = 0.0  # the usual size of this model's logits

    def learn_scale(self, clean: Tensor) -> None:
        top = clean.topk(2).values
        self.scale = float(top.abs().amax(1).nan_to_num(0, 0, 0).clamp_max(1e6).median())

    def noise(self, logits: Tensor) -> Tensor:
        return self.precision * logits.amax(-1).abs().clamp_min(self.scale)

    def shaky(self, verdict: Verdict, goal: Goal) -> Tensor:
        """Short of firm, yet true: a random model's slim majority, or a lead that only TF32 could hide."""
        shaky = verdict.fooled & ~verdict.firm
        if self.draws > 1:
            return shaky
        return shaky & (
            goal.margin(verdict.logits) > self.noise(verdict.logits) * self.floor / self.precision
        )

    def __call__(self, inputs: Tensor, x: Tensor, goal: Goal) -> Verdict:
        if self.meter.model.varied:
            return self._in_every_view(inputs, x, goal)
        if self.draws == 1:
            return self.of(self.meter.logits(inputs, x), goal)
        replies = [self.meter.logits(inputs, x) for _ in range(self.draws)]
        classes = replies[-1].shape[1]  # a model that gives labels may have shown a new one
        logits = torch.stack(
            [torch.nn.functional.pad(each, (0, classes - each.shape[1])) for each in replies]
        )
        predictions = predicted(logits)
        met = goal.met(predictions)
        votes = met.sum(0)
        fooled = 2 * votes > self.draws
        # The commonest class among the draws on the winning side, so that it agrees with `fooled`.
        counts = torch.zeros_like(logits[0]).scatter_add_(
            1, predictions.clamp_min(0).T, (met == fooled).T.float()
        )
        prediction = counts.argmax(1).masked_fill_(2 * (predictions < 0).sum(0) > self.draws, -1)
        return Verdict(logits.mean(0), prediction, fooled, votes >= FIRM_DRAWS)

    def unchanged(self, inputs: Tensor, x: Tensor, goal: Goal) -> Verdict:
        """The verdict on clean inputs, which need not hold in other views."""
        if not self.meter.model.varied:
            return self(inputs, x, goal)
        with self.meter.model.view(0):
            return self.of(self.meter.logits(inputs, x), goal)

    def _in_every_view(self, inputs: Tensor, x: Tensor, goal: Goal) -> Verdict:
        """The verdict on the image as it is or, if that fools, on the first view that does not."""
        verdict = Verdict(*(part.clone() for part in self.unchanged(inputs, x, goal)))
        for number in range(1, self.draws):
            rows = verdict.fooled.nonzero()[:, 0]
            if not len(rows):
                break
            with self.meter.model.view(number):
                seen = self.of(self.meter.logits(inputs[rows], x[rows]), goal[rows])
            verdict.firm[rows] &= seen.firm
            verdict.fooled[rows] = seen.fooled
            verdict.prediction[rows[~seen.fooled]] = seen.prediction[~seen.fooled]
        return verdict

    def of(self, logits: Tensor, goal: Goal) -> Verdict:
        prediction = predicted(logits)
        fooled = goal.met(prediction)
        return Verdict(logits, prediction, fooled, fooled & (goal.margin(logits) > self.noise(logits)))
