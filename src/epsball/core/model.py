"""What the engine needs of a model, whatever it is made of."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from epsball.core.protocols import Access


@dataclass(frozen=True)
class Preprocessing:
    """Image files are resized and cropped before the attack. Scale, mean and std are inside the model."""

    resize: int | tuple[int, int] | None = None  # the shorter side, or height and width
    crop: tuple[int, int] | None = None
    interpolation: str = "bilinear"
    channels: int | None = None
    scale: float = 1.0
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Card:
    """What is known about a model without calling it."""

    name: str
    classes: tuple[str, ...] | None = None
    class_ids: tuple[str, ...] | None = None  # other names for the same classes, such as WordNet's
    preprocessing: Preprocessing = field(default_factory=Preprocessing)


class Model(ABC):
    card: Card
    device: torch.device
    access: Access  # the most that it might give; the first reply can show it to be less
    retried: int = 0  # rows sent again after a fault, which count as queries
    queries: int | None = None  # a default limit per input, for a model whose queries cost something

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """Raw outputs for a float32 batch: logits, probabilities, one column, or whole-number labels."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Ready the model for a job, and hand it back as it came."""
        yield

    def feeds(self) -> Iterator[None]:
        """Switch between the ways of passing a batch. The engine stops at the first that works."""
        yield

    def digest(self) -> str | None:
        """A hash of the weights, where they can be seen."""
        return None
