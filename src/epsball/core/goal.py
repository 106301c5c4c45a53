"""What counts as success for each row."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


def pick(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.gather(-1, classes[..., None]).squeeze(-1)


def without(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.scatter(-1, classes[..., None], -torch.inf)


@dataclass(frozen=True)
class Goal:
    """Leave `label` or, if `targeted`, reach `aim`.

    An untargeted run may have an `aim` too. It then steers the loss, and any wrong class still wins.
    """

    label: Tensor
    aim: Tensor | None = None
    targeted: bool = False
    confidence: float = 0.0  # the lead in logits that a success needs

    def __getitem__(self, rows: Tensor | slice) -> Goal:
        return replace(self, label=self.label[rows], aim=None if self.aim is None else self.aim[rows])

    @property
    def subject(self) -> Tensor:
        """The class that decides success: the one to reach, or the one to leave."""
        return self.aim if self.targeted and self.aim is not None else self.label

    @property
    def sign(self) -> int:
        """+1 where `subject` should rise, -1 where it should fall."""
        return 1 if self.targeted else -1

    def margin(self, logits: Tensor) -> Tensor:
        """Positive where the goal is met; NaN where the output is."""
        lead = pick(logits, self.subject) - without(logits, self.subject).amax(-1)
        return self.sign * lead - self.confidence

    def met(self, prediction: Tensor) -> Tensor:
        """By predicted class, where -1 stands for an unusable output."""
        return ((prediction == self.subject) == self.targeted) & (prediction >= 0)
