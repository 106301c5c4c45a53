"""Adversarial training from start to end: the recipe, the choice of checkpoint, and going on after a kill."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.options import check_choice, whole_number
from epsball.core.result import Outcome, Progress
from epsball.engine.hardware import sent
from epsball.engine.opening.subject import Subject
from epsball.models.generators import PrivateGenerators, generator_for
from epsball.models.torch import TorchModel
from epsball.models.wording import cause
from epsball.training.adversarial import METHODS, AdversarialLoss, Tally
from epsball.training.learner import Learner
from epsball.training.loop import Loop
from epsball.training.muon import Muon
from epsball.workflows.holdout import Rows, Split

EPOCHS, MOST_EPOCHS, FEWEST_UPDATES = 10, 100, 600
BATCH, BATCH_ACTIVATIONS = 128, 2.5e8
RATE = 0.09  # for one layer. The layers' changes add up as the root of their number.
CHECKS = (0.4, 0.55, 0.7, 0.85, 1.0)  # the shares of the training at which a checkpoint is audited
FEWEST_TO_CHOOSE = 100  # updates. A shorter training costs less than those audits, so only its end gets one.
SAVE_SECONDS = 10
LOOK_EVERY = 16  # updates, between which a GPU runs without being waited for


@dataclass(frozen=True)
class Recipe:
    method: str = "pgd"
    epochs: int | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    beta: float = 6.0

    def check(self, norm: str) -> None:
        check_choice("method", self.method, METHODS)
        norms = ("linf", "l2") if self.method == "fast" else ("linf", "l2", "l1")
        check_choice(f"The norm of {self.method} training", norm, norms)
        for name, least in (("epochs", 1), ("steps", 1), ("batch", 2)):
            if (value := getattr(self, name)) is not None:
                whole_number(name, value, least)
        for name in ("learning_rate", "beta"):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, Real) and 0 < float(value) < math.inf
            ):
                raise InputError(f"{name} must be a positive number, not {value!r}.")

    def settled(self, rows: int, norm: str, activations: float, layers: int) -> Recipe:
        """With every default filled in, for this much data and a model of this size."""
        batch = self.batch or int(
            max(4, min(BATCH, max(32, rows // 16), BATCH_ACTIVATIONS / (activations or 1)))
        )
        epochs = min(MOST_EPOCHS, max(EPOCHS, math.ceil(FEWEST_UPDATES / math.ceil(rows / batch))))
        steps = 1 if self.method == "fast" else 10 if norm == "l1" else 5
        rate = self.learning_rate or float(f"{RATE / math.sqrt(layers or 1):.2g}")
        return replace(
            self, batch=batch, epochs=self.epochs or epochs, steps=self.steps or steps, learning_rate=rate
        )


class Hardening:
    """Trains the model of `subject` in place. `judge` runs a quick audit of it on the validation data."""

    def __init__(
        self, subject: Subject, data: Rows, split: Split, recipe: Recipe, judge: Callable[[], Outcome]
    ) -> None:
        self.options, self.judge, self.device = subject.options, judge, subject.model.device
        weights = [each for each in cast(TorchModel, subject.model).module.parameters() if each.requires_grad]
        size = subject.contact.survey.activations, sum(each.ndim > 1 for each in weights)
        self.recipe = recipe = recipe.settled(len(split.train), self.options.norm, *size)
        assert recipe.batch and recipe.epochs and recipe.steps and recipe.learning_rate and self.options.eps  # noqa: PT018
        generator = generator_for(self.options.seed, 0, self.device)
        self.learner = learner = Learner(subject, generator)
        self.loss = AdversarialLoss(recipe.method, self.options.eps, recipe.beta, Tally(recipe.steps))

        def objective(_: nn.Module, rows: Tensor, y: Tensor, progress: float) -> Tensor:
            x = subject.threat.space.encode(sent(data.x[rows], self.device))
            return self.loss(learner, x, sent(y, self.device), progress)

        self.loop = Loop(
            learner,
            split.train,
            data.y[split.train],
            Muon(weights, recipe.learning_rate),
            objective,
            epochs=recipe.epochs,
            batch=recipe.batch,
            generator=generator,
        )
        self.checks: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}

    @property
    def chosen(self) -> dict[str, float]:
        """The most robust checkpoint; of equals, the more accurate and then the later."""
        return max(
            self.checks, key=lambda each: (each["robust_accuracy"], each["clean_accuracy"], each["epoch"])
        )

    def run(self, file: Path | None) -> dict[str, Tensor]:
        """The best weights. The state is kept in `file`, and one that is there already is taken up."""
        loop, saved = self.loop, time.monotonic()
        if file is not None and file.exists():
            self._load(file)
        shares = CHECKS if loop.total >= FEWEST_TO_CHOOSE else CHECKS[-1:]
        marks, updates = {math.ceil(share * loop.total) for share in shares}, loop.updates()
        losses, broken = [], 0
        while loop.step < loop.total:
            # Dropout draws from the global generators. Seeded for each update, they need no saving.
            with PrivateGenerators(self.options.seed * loop.total + loop.step, self.device):
                losses.append(next(updates))
            due = loop.step in marks or (file is not None and time.monotonic() - saved > SAVE_SECONDS)
            if due or loop.step % LOOK_EVERY == 0:
                self._check_loss(float(torch.stack(losses).mean()))
                losses, broken = [], int(self.loss.tally.broken)
            if loop.step in marks:
                self._check()
            if due and file is not None:
                self._save(file)
                saved = time.monotonic()
            if show := self.options.progress:
                stage = f"epoch {math.ceil(loop.step / loop.per_epoch)} of {self.recipe.epochs}"
                show(Progress(stage, loop.step, loop.total, broken, self.learner.passes))
        return self.best

    def _check_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} within {self.loop.step:,} updates. Lower the learning rate from "
                f"{self.recipe.learning_rate:g}, or check that the model gives numbers in training mode."
            )

    def _check(self) -> None:
        found = self.judge()
        figures = {"clean_accuracy": found.clean_accuracy, "robust_accuracy": found.robust_accuracy}
        self.checks.append({"epoch": round(self.loop.step / self.loop.per_epoch, 3), **figures})
        if self.chosen is self.checks[-1]:
            self.best = copy.deepcopy(self.learner.module.state_dict())

    def _save(self, file: Path) -> None:
        state = {"loop": self.loop.state_dict(), "tally": asdict(self.loss.tally)}
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state | {"checks": self.checks, "best": self.best}, draft := file.with_suffix(".part"))
        draft.replace(file)  # so that a kill leaves the old state or the new

    def _load(self, file: Path) -> None:
        try:
            state: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
            self.loop.load_state_dict(state["loop"])
            self.loss.tally, self.checks, self.best = Tally(**state["tally"]), state["checks"], state["best"]
        except Exception as error:
            raise InputError(
                f"Cannot go on from {file} ({cause(error)}). Remove it, to start again."
            ) from error
