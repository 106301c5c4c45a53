"""What an attack is, and all that it may ask of a model."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple, Protocol

import torch
from torch import Tensor

from epsball.core.losses import Loss
from epsball.core.runs import Block, Runs

Access = Literal["gradients", "scores", "labels"]
Stop = Literal["first", "smallest", "strongest"]
ACCESS: tuple[Access, ...] = ("labels", "scores", "gradients")  # least first


class Slope(NamedTuple):
    gradient: Tensor  # [rows, values], or [rows, k, values] for a loss of k columns
    loss: Tensor
    margin: Tensor  # the goal's, whatever the loss; positive where the point fools
    logits: Tensor


class Oracle(Protocol):
    """An attack's only way to the model. It counts each point and notes any that is a success.

    Points are [rows, values], or [rows, points, values] where noted, and must be within the bounds.
    A point past its input's budget is not sent: it gets NaN logits, a zero gradient and no success.
    """

    generator: torch.Generator
    block: Block

    def gradient(self, runs: Runs, x: Tensor, loss: Loss, smoothing: float = 0.0) -> Slope:
        """One pass forward, and one backward for each column of the loss."""

    def logits(self, runs: Runs, x: Tensor) -> Tensor:
        """Logits or log-probabilities, for one point a row or several."""

    def fooled(self, runs: Runs, x: Tensor) -> Tensor:
        """Whether the goal is met, for one point a row or several."""

    def left(self, runs: Runs) -> Tensor:
        """The queries that each run's input may still spend."""

    def noise(self, logits: Tensor) -> Tensor:
        """The margin below which a success may be rounding alone, and so does not count."""


class Attack[State: tuple](ABC):
    """A frozen dataclass of settings. Its state is a named tuple of tensors with a row for each run.

    Attacks keep no best-so-far, since the oracle sees every point. A state may have a boolean field
    `finished`, which ends a run early.
    """

    access: ClassVar[Access] = "gradients"
    norms: ClassVar[tuple[str, ...]] = ("linf", "l2")
    minimises: ClassVar[bool] = False  # seeks the smallest change, and so needs no radius
    can_target: ClassVar[bool] = True
    ends_unseen: ClassVar[bool] = False  # a step ends on a point, `state.x`, that it has not asked about
    queries: ClassVar[int | None] = None  # the limit per input, where the user sets none

    steps: int

    @property
    def horizon(self) -> int:
        """How often `step` is called at most."""
        return self.steps

    @property
    def footprint(self) -> int:
        """How many points a run holds or asks about at once. The driver sizes its batches by it."""
        return 1

    @property
    def needs_radius(self) -> bool:
        return not self.minimises

    @abstractmethod
    def init(self, ask: Oracle, runs: Runs) -> State: ...

    @abstractmethod
    def step(self, ask: Oracle, runs: Runs, state: State) -> State: ...
