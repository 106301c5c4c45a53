"""A model on show, with the pictures that a visitor can pick from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from typing import Any

import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.core.source import Batch
from epsball.core.space import LEVELS, Layout
from epsball.data import open_data
from epsball.engine.borrowing import borrowed
from epsball.engine.opening.subject import Subject
from epsball.models.load import load_model
from epsball.training import digits

SAMPLE = 96  # rows of the data, over which distances are measured
ORIGINAL = "original.png"
IMAGENET = "timm:resnet18.a1_in1k"


@dataclass(frozen=True)
class Picture:
    x: Tensor  # uint8, channels first
    name: str
    label: int | None = None
    words: tuple[str, ...] = (ORIGINAL,)  # that name it on a command line


@dataclass(frozen=True)
class Opinion:
    """What the model makes of an unchanged picture."""

    ranking: list[tuple[int, float | None]]
    access: Access
    classes: int


@dataclass
class Station:
    title: str
    model: Model
    spec: str  # MODEL, for the command that repeats an attack
    options: list[str] = field(default_factory=list)  # and the options that load it
    pictures: list[Picture] = field(default_factory=list)

    def opinion(self, picture: Picture) -> Opinion:
        batch = Batch(picture.x[None], None, torch.zeros(1, dtype=torch.long).numpy())
        with borrowed(self.model, 0):
            subject = Subject(self.model, self.model.card, Options(), batch, None, look_twice=False)
            logits = subject.open(batch)[1].logits[0]
        shares, top = (each.tolist() for each in logits.softmax(0).topk(min(3, len(logits))))
        ranking = [(top[0], None)] if subject.access == "labels" else list(zip(top, shares, strict=True))
        return Opinion(ranking, subject.access, max(len(logits), self.labelled_classes))  # type: ignore[arg-type]

    @cached_property
    def labelled_classes(self) -> int:
        return max((each.label + 1 for each in self.pictures if each.label is not None), default=0)

    def add(self, data: Any, named: str | None = None) -> Station:
        """A sample of `data` to pick from. Where it is `named`, a command can name its rows too."""
        source = open_data(data, card=self.model.card, limit=SAMPLE)
        if source.records is not None:
            raise InputError("The playground shows images, and this is a table. Use `epsball audit` for it.")
        self.model.card = replace(self.model.card, classes=self.model.card.classes or source.classes)
        for batch in source.batches():
            for place, (x, row) in enumerate(zip(eight_bit(batch.x), batch.rows.tolist(), strict=True)):
                picture = Picture(x, source.files[row] if source.files else f"row {row}")
                if named is not None and batch.x.dtype == torch.uint8:
                    label = None if batch.y is None else int(batch.y[place])
                    picture = replace(picture, label=label, words=(named, "--rows", f"{row}:{row + 1}"))
                self.pictures.append(picture)
        return self


def eight_bit(rows: Tensor) -> Tensor:
    """Rows as a PNG would hold them, so that a downloaded example is the very one that was checked."""
    images = Layout.of(tuple(rows.shape[1:])).to_space(rows)
    if images.ndim != 4 or images.shape[1] not in (1, 3, 4):
        raise InputError(
            f"The playground shows images, and these rows have the shape {tuple(rows.shape[1:])}. "
            "Give them as height, width and channels, or use `epsball audit`."
        )
    if rows.dtype == torch.uint8:
        return images
    if not -1e-4 <= float(rows.min()) <= float(rows.max()) <= 1 + 1e-4:
        raise InputError(
            "The playground needs 8-bit images, or floats from 0 to 1. Give the images as they were before "
            "normalising, with --mean and --std, or --scale."
        )
    return (images * LEVELS).round().byte()


def demo_digits() -> Station:
    spec = f"{digits.__name__}:network"
    return Station("a small network for digits", load_model(spec), spec).add(
        digits.digits()[0][: digits.HELD_OUT]
    )


def demo_photos() -> Station:
    photos = files("sklearn.datasets.images")
    station = Station("ResNet-18 for ImageNet", load_model(IMAGENET), IMAGENET)
    return station.add([str(photos / name) for name in ("china.jpg", "flower.jpg")])
