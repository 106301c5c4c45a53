"""The copy, and its training on whatever answers there are so far."""

import copy
import inspect
import math
from annotationlib import Format
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from epsball.attacks.parts.views import Spread, viewed
from epsball.core.errors import InputError
from epsball.engine.hardware import bfloat16, has_bfloat16
from epsball.models.torch import main_output
from epsball.models.wording import cause
from epsball.substitutes.networks import Columns, Standardise, default_network, has_neighbours
from epsball.training.loop import fit

BATCH = 64
BATCH_VALUES = 2**18  # of one pass outside training
SAMPLE = 4096  # rows, for the scale of the inputs


@dataclass(frozen=True)
class Lesson:
    """How long and how to train."""

    epochs: float
    least: int = 0  # updates, however few the rows
    most: int = 2**31
    rate: float = 1.5e-3
    shift: float = 0.07  # the most that a picture or signal is moved, as a share of its side
    soften: bool = True  # probabilities, by a root, so that the unlikely classes teach too


WHOLE = Lesson(epochs=30, least=400, most=4000)


class Copy(nn.Module):
    """Rows in, logits out. Images come channels first, and a table's records as cells."""

    def __init__(self, front: nn.Module, body: nn.Module) -> None:
        super().__init__()
        self.front, self.body = front, body

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.front(x))

    def head(self, features: Tensor) -> Tensor:
        return main_output(self.body(features))


class Student:
    """`architecture` is a module to start from, or a function of nothing or of (shape, classes)."""

    def __init__(
        self,
        rows: Tensor,
        shape: tuple[int, ...],
        categories: list[int] | None,
        architecture: Any,
        generator: torch.Generator,
        default: Callable[[tuple[int, ...], int], nn.Module] = default_network,
    ) -> None:
        self.shape, self.generator, self.own = shape, generator, architecture is not None
        self.architecture: Any = default if architecture is None else architecture
        sample = rows[:: math.ceil(len(rows) / SAMPLE)]
        self.front: nn.Module
        if self.own and categories is None:
            self.front = nn.Identity()
        elif has_neighbours(shape):
            self.front = Standardise(sample.view(-1, *shape))
        else:
            self.front = Columns(
                sample, categories or [0] * rows.shape[1], default is default_network and not self.own
            )
        self.features = self.front(sample[:1].view(1, *shape).float())
        self.reduced = not self.own and has_neighbours(shape) and has_bfloat16(rows.device)
        self.shifts = has_neighbours(shape)  # whether a row keeps its class when it is moved a little
        self.classes = 0

    def start(self, classes: int) -> None:
        """A fresh copy with this many outputs or, if the user's architecture fixes them, with its own."""
        make, shape = self.architecture, tuple(self.features.shape[1:])
        try:
            if isinstance(make, nn.Module):
                body = copy.deepcopy(make).requires_grad_()
            else:
                needs = [
                    each
                    for each in inspect.signature(make, annotation_format=Format.STRING).parameters.values()
                    if each.default is each.empty
                ]
                body = copy.deepcopy(make(shape, classes) if len(needs) == 2 else make())
            body = body.to(self.features.device, torch.float32).eval()
            self.classes = main_output(body(self.features)).shape[1]
        except Exception as error:
            raise InputError(
                f"The architecture does not work on a batch of rows of shape {shape} ({cause(error)}). "
                "Give a torch module that returns a logit for each class, or a function of (shape, classes) "
                "that makes one."
            ) from error
        self.copy = Copy(self.front, body).eval()

    def fit_classes(self, classes: int, exact: bool) -> None:
        """A target that gives labels alone may have more classes than it has shown, so `exact` is false."""
        if self.classes < classes or (exact and self.classes != classes):
            self.start(classes)
        if self.classes < classes or (exact and self.classes != classes):
            raise InputError(
                f"The architecture has {self.classes} outputs, and the target has {classes} classes. "
                "Give it one output for each."
            )

    def precision(self) -> AbstractContextManager[Any]:
        return bfloat16(self.features.device, self.reduced)

    def learn(self, rows: Tensor, answers: Tensor, lesson: Lesson) -> None:
        """Go on training, on a row of probabilities for each row."""
        self.fit_classes(answers.shape[1], exact=False)
        answers = F.pad(answers, (0, self.classes - answers.shape[1]))
        if lesson.soften:
            answers = F.normalize(answers.sqrt(), p=1)
        spread = Spread(lesson.shift)

        def objective(model: nn.Module, x: Tensor, y: Tensor, progress: float) -> Tensor:
            x = viewed(x, self.shape, spread, self.generator) if lesson.shift and self.shifts else x
            with self.precision():
                return F.cross_entropy(model(x.view(len(x), *self.shape)).float(), y)

        per_epoch = math.ceil(len(rows) / BATCH)
        updates = min(max(lesson.epochs * per_epoch, lesson.least), lesson.most)
        rate = lesson.rate / 2 if self.own else lesson.rate  # it may be deep, or trained already
        epochs = math.ceil(updates / per_epoch)
        fit(
            self.copy,
            rows.float(),
            answers,
            epochs=epochs,
            generator=self.generator,
            objective=objective,
            batch=BATCH,
            rate=rate,
        )
        self.copy.zero_grad()

    def logits(self, rows: Tensor, copy: nn.Module | None = None) -> Tensor:
        parts = rows.float().split(max(8, BATCH_VALUES // rows.shape[1]))
        return torch.cat([(copy or self.copy)(part.view(len(part), *self.shape)) for part in parts])
