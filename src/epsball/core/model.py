"""What the engine needs of a model, whatever it is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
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
    floor_crop: bool = False  # an odd margin is rounded down, as by transformers; torchvision rounds to even
    by_torch: bool = False  # its pipeline resizes tensors, which round a little otherwise than Pillow
    full_size: bool = False  # the resize and crop are inside the model too
    vary: str | None = None  # the shifts, turns and light under which examples hold


@dataclass(frozen=True)
class Card:
    """What is known about a model without calling it."""

    name: str
    classes: tuple[str, ...] | None = None
    class_ids: tuple[str, ...] | None = None  # other names for the same classes, such as WordNet's
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    threshold: float | None = None  # the probability from which an estimator gives its second class


@dataclass
class Tab:
    """What one call may cost, for a model that sends some rows twice and others not at all."""

    inputs: np.ndarray  # each row's input
    left: np.ndarray  # each input's queries; the model takes one for every row that it sends
    keep: int = 0  # with this, a row that would leave its input fewer may go unanswered, as NaN or label -1


class Twin(NamedTuple):
    """A stand-in with gradients, for a model that has none in torch. It never gives a verdict."""

    call: Callable[[Tensor], Tensor]
    rows: int | None = None  # the one size of batch that it takes


class Model(ABC):
    card: Card
    device: torch.device
    access: Access  # the most that it might give; the first reply can show it to be less
    queries: int | None = None  # a default limit per input, for a model whose queries cost something
    retried: int = 0  # rows of this job that were sent in vain, which count as queries
    spare: int = 0  # queries that each input keeps back, so that its last check can be sent again
    tab: Tab | None = None  # set by the meter for each call, where `queries` is set
    varied: bool = False  # whether an example must fool it in each `view`

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """Raw outputs for a float32 batch: logits, probabilities, one column, or whole-number labels."""

    def limit_for(self, inputs: int | None, queries: int | None) -> int | None:
        """A job's limit per input, given the user's. It refuses a job that the model cannot afford."""
        return queries

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Ready the model for a job, and hand it back as it came."""
        yield

    def feeds(self) -> Iterator[None]:
        """Switch between the ways of passing a batch. The engine stops at the first that works."""
        yield

    def twins(self) -> Iterator[Twin]:
        """Stand-ins for the search, best first. The engine keeps the first that agrees with the model."""
        yield from ()

    @contextmanager
    def view(self, number: int) -> Iterator[None]:
        """A `varied` model sees its inputs in one fixed way inside this; in view 0, as they are."""
        yield

    def notes(self) -> Iterator[tuple[str, str]]:
        """What a reader of the figures must know of this model, as codes and plain words."""
        yield from ()

    def digest(self) -> str | None:
        """A hash of the weights, where they can be seen."""
        return None
