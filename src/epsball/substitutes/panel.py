"""The substitutes, as one model for an attack to ask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.core.losses import Loss
from epsball.core.norms import unit
from epsball.core.protocols import Slope
from epsball.core.runs import Block, Runs
from epsball.engine.opening import forms
from epsball.engine.opening.subject import Subject
from epsball.engine.tables import TableMeter
from epsball.substitutes.domain import Patch
from epsball.substitutes.student import BATCH_VALUES, Student

RowLoss = Callable[[Tensor, slice], Tensor]  # of a batch's logits, and its place among the rows


class StandIn(ABC):
    name: str
    batch: int
    patch: Patch

    def hold(self, patch: Patch) -> None:
        """Set the rows that inputs are numbered by."""
        self.patch = patch

    @abstractmethod
    def logits(self, inputs: Tensor, x: Tensor) -> Tensor: ...

    @abstractmethod
    def slope(self, inputs: Tensor, x: Tensor, loss: RowLoss, smoothing: float) -> tuple[Tensor, Tensor]:
        """The gradient, and the loss."""


class Ready(StandIn):
    """A model that the outsider already has, run in its fastest form."""

    def __init__(self, subject: Subject, passes: int) -> None:
        self.name, self.meter, self.batch = subject.model.card.name, subject.meter, subject.meter.batch
        self.meter.limit = None
        chosen = forms.choose(self.meter, subject.contact, subject.options, passes, True, False)
        self.lens = chosen.reduced or chosen.full

    def hold(self, patch: Patch) -> None:
        self.meter.begin(len(patch.origin))
        if isinstance(self.meter, TableMeter) and patch.anchor is not None:
            self.meter.anchor = patch.anchor

    def logits(self, inputs: Tensor, x: Tensor) -> Tensor:
        return self.meter.logits(inputs, x, self.lens)

    def slope(self, inputs: Tensor, x: Tensor, loss: RowLoss, smoothing: float) -> tuple[Tensor, Tensor]:
        return self.meter.slope(inputs, x, loss, self.lens, smoothing)[:2]


class Trained(StandIn):
    name = "the copy"

    def __init__(self, student: Student) -> None:
        self.student, self.batch = student, max(8, BATCH_VALUES // student.features.numel())

    def _logits(self, inputs: Tensor, x: Tensor) -> Tensor:
        copy = self.student.copy
        features = self.patch.features(copy.front, inputs, x)
        with self.student.precision():
            return copy.head(features).float()

    def logits(self, inputs: Tensor, x: Tensor) -> Tensor:
        return torch.cat(list(map(self._logits, inputs.split(self.batch), x.split(self.batch), strict=True)))

    def slope(self, inputs: Tensor, x: Tensor, loss: RowLoss, smoothing: float) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            value = loss(self._logits(inputs, x), slice(None))
            return torch.autograd.grad(value.sum(), x)[0], value.detach()


class Panel:
    """The part of `Oracle` that crafting needs. Each member counts the same, whatever its scale."""

    def __init__(
        self, members: Sequence[StandIn], patch: Patch, block: Block, generator: torch.Generator
    ) -> None:
        self.members, self.block, self.generator = members, block, generator
        self.classes = 1 + int(torch.maximum(block.goal.label, block.goal.subject).max())
        for member in members:
            member.hold(patch)

    def _wide(self, logits: Tensor) -> Tensor:
        """A copy has no output for a class that the target had never given."""
        return F.pad(logits, (0, max(0, self.classes - logits.shape[1])), value=-1e4)

    def gradient(self, runs: Runs, x: Tensor, loss: Loss, smoothing: float = 0.0) -> Slope:
        def own(logits: Tensor, rows: slice) -> Tensor:
            return loss(self._wide(logits), runs.goal[rows])

        slopes = [member.slope(runs.input, x, own, smoothing) for member in self.members]
        gradient, value = slopes[0]
        gradient = gradient.nan_to_num_(0, 0, 0)
        if len(slopes) > 1:
            gradient = torch.stack([unit(each.nan_to_num_(0, 0, 0)) for each, _ in slopes]).sum(0)
        return Slope(gradient, value, value, x[:, :0])

    def loss(self, runs: Runs, x: Tensor, loss: Loss) -> Tensor:
        values = [loss(self._wide(member.logits(runs.input, x)), runs.goal) for member in self.members]
        return torch.stack(values).mean(0)
