"""A model that sees each image shifted, turned and lit in other ways (Athalye et al., 2018)."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.models.fronts.fronted import Fronted

EXAMPLE = "shift=2,turn=5,light=0.1"
# Across, down, turn and light, as shares of the most allowed: the image as it is, eight corners in which
# each pair of extremes meets, and six points inside.
VIEWS = torch.tensor(
    [
        (0, 0, 0, 0),
        *((a, b, c, a * b * c) for a, b, c in product((-1, 1), repeat=3)),
        *((0.75, -0.2, 0.45, 0.6), (-0.25, 0.7, -0.6, 0.3), (0.4, 0.35, -0.2, -0.8)),
        *((-0.75, 0.2, 0.75, -0.4), (0.15, -0.65, -0.8, -0.2), (-0.45, -0.4, 0.25, 0.8)),
    ]
)
SEARCHED_SHARE = 0.5  # of the search's draws are those views, and the rest are random


class Variation(NamedTuple):
    """The most of each, either way."""

    shift: float = 0.0  # pixels, along each axis
    turn: float = 0.0  # degrees
    light: float = 0.0  # as a share of the brightness

    @classmethod
    def parse(cls, given: object) -> Variation:
        try:
            parts = [part.split("=") for part in str(given).split(",")]
            pairs = given.items() if isinstance(given, Mapping) else parts
            parsed = cls(**{str(name).strip(): float(amount) for name, amount in pairs})
            usable = len({str(name).strip() for name, _ in pairs}) == len(pairs) and any(parsed)
        except TypeError, ValueError:
            parsed, usable = cls(), False
        if not (usable and all(0 <= each < math.inf for each in parsed) and parsed.light < 1):
            raise InputError(
                f"Cannot use --vary {given}. Give any of shift (pixels), turn (degrees) and light (a share "
                f"below 1), above 0, as in --vary {EXAMPLE}."
            )
        return parsed

    def __str__(self) -> str:
        return ",".join(f"{name}={amount:.12g}" for name, amount in self._asdict().items() if amount)

    def __call__(self, images: Tensor, views: Tensor) -> Tensor:
        """`views` has a row like those of `VIEWS` for each image."""
        across, down, angle, light = views.to(images).T
        moved = images
        if self.shift or self.turn:
            height, width = images.shape[2:]
            angle = angle * math.radians(self.turn)
            # The grid runs from -1 to 1 along both sides, so a turn of an oblong is scaled to stay a turn.
            first = [angle.cos(), -angle.sin() * height / width, across * 2 * self.shift / width]
            second = [angle.sin() * width / height, angle.cos(), down * 2 * self.shift / height]
            with torch.autocast(images.device.type, enabled=False):  # bfloat16 would misplace pixels
                grid = F.affine_grid(torch.stack(first + second, 1).view(-1, 2, 3), list(images.shape), False)
                moved = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        # Not `clamp`, which the lens would take for one of the model's own.
        lit = torch.minimum(moved * (1 + self.light * light).view(-1, 1, 1, 1), images.new_tensor(1.0))
        return torch.where(views.any(1).view(-1, 1, 1, 1).to(images.device), lit, images)


class Varied(Fronted):
    option = "--vary"
    varied = True

    def __init__(self, inner: Model, variation: Variation) -> None:
        used = replace(inner.card.preprocessing, vary=str(variation))
        super().__init__(inner, replace(inner.card, preprocessing=used))
        self.variation = variation
        self.fixed: int | None = None

    def notes(self) -> Iterator[tuple[str, str]]:
        shift, turn, light = self.variation
        ways = {
            f"shifted by up to {shift:g} pixel{'s' * (shift != 1)} each way": shift,
            f"turned by up to {turn:g}°": turn,
            f"made up to {100 * light:g}% lighter or darker": light,
        }
        yield from super().notes()
        yield (
            "varied",
            f"An example counts only if it fools the model as it is saved and in all of {len(VIEWS) - 1} "
            f"other views: {', '.join(way for way, amount in ways.items() if amount)}. Without that "
            "demand, more inputs would fall.",
        )

    @contextmanager
    def view(self, number: int) -> Iterator[None]:
        before, self.fixed = self.fixed, number
        try:
            yield
        finally:
            self.fixed = before

    def step(self, images: Tensor) -> Tensor:
        if self.fixed == 0 and (images.min() < -1e-5 or images.max() > 1 + 1e-5):
            raise InputError("--vary needs images from 0 to 1. Give those, with --scale, --mean and --std.")
        return self.search_step(images)

    def search_step(self, images: Tensor) -> Tensor:
        """Outside a view it draws from torch's global generator, which the engine seeds."""
        count = len(images)
        if self.fixed is not None:
            return self.variation(images, VIEWS[self.fixed].expand(count, -1))
        known, fresh = VIEWS[torch.randint(len(VIEWS), (count,))], torch.empty(count, 4).uniform_(-1, 1)
        return self.variation(images, torch.where(torch.rand(count, 1) < SEARCHED_SHARE, known, fresh))
