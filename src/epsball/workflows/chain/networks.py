"""The outsider's networks, made without knowing the target's architecture or recipe."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from epsball.engine.hardware import repeatable
from epsball.models.generators import PrivateGenerators, generator_for
from epsball.privacy.answers.form import floored
from epsball.substitutes.networks import HIDDEN, convolutional, has_neighbours
from epsball.substitutes.student import BATCH, Student
from epsball.training.loop import fit

SHADOW_EPOCHS = 12
UPDATES = 1000  # of a substitute


def small(shape: tuple[int, ...], classes: int) -> nn.Module:
    if has_neighbours(shape):
        return convolutional(shape, classes)
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, classes)
    )


class Bypassed(nn.Module):
    """A linear map plus a network that starts at zero, so that few records give a plain copy."""

    def __init__(self, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.straight, self.bent = nn.Linear(math.prod(shape), classes), small(shape, classes)
        for layer in (self.straight, list(self.bent.children())[-1]):
            nn.init.zeros_(layer.get_parameter("weight"))

    def forward(self, x: Tensor) -> Tensor:
        return self.straight(x.flatten(1)) + self.bent(x)


@dataclass(frozen=True)
class Guess:
    """A recipe for shadows, where the target's own is not known. Images come channels first."""

    classes: int
    categories: list[int] | None

    def __call__(self, x: Tensor, y: Tensor, seed: int) -> nn.Module:
        generator = generator_for(seed, 0, x.device)
        student = Student(x.flatten(1).float(), tuple(x.shape[1:]), self.categories, None, generator, small)
        student.start(self.classes)
        return fit(student.copy, x.float(), y, epochs=SHADOW_EPOCHS, generator=generator, rate=5e-3)


def imitation(
    rows: Tensor, logs: Tensor, shape: tuple[int, ...], categories: list[int] | None, seed: int
) -> Student:
    """A substitute fitted to the log-probabilities themselves, each of which says something of the target."""
    wanted = torch.from_numpy(floored(logs.numpy())).to(rows.device)
    wanted = wanted - wanted.mean(1, keepdim=True)

    def objective(model: nn.Module, x: Tensor, y: Tensor, progress: float) -> Tensor:
        with student.precision():
            return F.mse_loss(model(x.view(len(x), *shape)).float(), y)

    generator = generator_for(seed, 0, rows.device)
    with PrivateGenerators(seed, rows.device), repeatable():
        student = Student(rows.float(), shape, categories, None, generator, Bypassed)
        student.start(logs.shape[1])
        epochs = min(100, math.ceil(UPDATES * BATCH / len(rows)))
        fit(
            student.copy,
            rows.float(),
            wanted,
            epochs=epochs,
            generator=generator,
            objective=objective,
            rate=1e-2,
        )
    student.copy.zero_grad()
    return student
