"""What a job found: values, and the figures that follow from them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.table import Records


@dataclass(frozen=True)
class Finding:
    """Something noticed about the model or the data, and what was done about it, in plain words."""

    code: str
    text: str
    warning: bool = False  # whether it casts doubt on the figures


@dataclass
class MoveRecord:
    """What one kind of move, or one stage of an ensemble, cost and achieved."""

    name: str
    runs: int = 0
    passes: int = 0
    broken: int = 0  # inputs that it broke or, without a radius, brought closer


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float  # inputs' worth of work finished
    total: int | None
    broken: int
    passes: int


@dataclass
class Samples:
    """One entry for each input. A class of -1 stands for none, or for an unusable output."""

    row: np.ndarray  # its number in the whole data
    label: np.ndarray
    target: np.ndarray
    clean_prediction: np.ndarray
    prediction: np.ndarray  # on the example
    fooled: np.ndarray
    distance: np.ndarray  # 0 where already fooled; infinite where nothing was found
    queries: np.ndarray
    found_at: np.ndarray  # queries spent at the first success; -1 without one
    clean_top: np.ndarray  # [inputs, up to 3] classes, likeliest first
    clean_top_probability: np.ndarray  # NaN where the model gives labels alone
    top: np.ndarray
    top_probability: np.ndarray


@dataclass
class Setup:
    """The question that was asked. All of it is plain JSON."""

    job: str  # "audit" or "attack"
    method: str | None
    settings: dict[str, Any]  # the method's own
    norm: str
    eps: float | None
    radius: float | None  # in effect
    grid: bool
    bounds: list[Any]  # low and high: numbers, lists, or None for no bound
    targeted: bool
    access: str
    effort: str | None
    stop: str
    query_limit: int | None
    seed: int
    data: str
    labelled: bool  # False where the model's own predictions serve as labels
    layout: str  # of the examples: a value of `Layout`
    image: bool
    class_count: int
    table: bool = False
    constrained: bool = False  # by a mask, or by a table's constraints
    only: int | None = None  # the one class that was attacked


@dataclass
class Cost:
    seconds: float
    forward: int
    backward: int
    device: str
    search_form: str  # how the model was run for the search; the verdict is always its own


@dataclass
class Provenance:
    model_hash: str | None
    data_hash: str
    versions: dict[str, str]
    command: str | None = None  # set by the command line


@dataclass(repr=False)
class Outcome:
    examples: np.ndarray  # file-backed when large
    samples: Samples
    setup: Setup
    card: Card
    cost: Cost
    provenance: Provenance
    originals: dict[int, np.ndarray]  # a few inputs, by position, for the gallery
    files: list[str] | None = None
    findings: list[Finding] = field(default_factory=list)
    moves: list[MoveRecord] = field(default_factory=list)
    # Rows of (position, queries spent, distance), for each better example of a query-limited search.
    trace: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    complete: bool = True
    planned: int | None = None  # inputs asked for, where an incomplete run holds fewer
    tensor: tuple[torch.device, torch.dtype] | None = None  # set where the user gave tensors
    records: Records | None = None  # a table's rows before the attack; `examples` then holds cells
    mask: np.ndarray | None = None  # one, or one for each input
    sizes: np.ndarray | None = (
        None  # each image's height and width, if they differ; `examples` is then padded
    )

    def example(self, at: int) -> np.ndarray:
        row = self.examples[at]
        return row if self.sizes is None else row[:, : self.sizes[at, 0], : self.sizes[at, 1]]

    def _as_given(self, values: np.ndarray) -> Any:
        return values if self.tensor is None else torch.from_numpy(values).to(self.tensor[0])

    @property
    def x(self) -> Any:
        """One row per input: the example, or the input itself."""
        if self.records is not None:
            frame = self.records.holding(self.examples)
            return self._as_given(frame.to_numpy(copy=True)) if self.records.from_array else frame
        if self.sizes is not None:
            return [self.example(at) for at in range(self.inputs)]
        found = self._as_given(self.examples)
        return found if self.tensor is None else found.to(self.tensor[1])

    @property
    def fooled(self) -> Any:
        return self._as_given(self.samples.fooled)

    @property
    def distance(self) -> Any:
        return self._as_given(self.samples.distance)

    @property
    def queries(self) -> Any:
        return self._as_given(self.samples.queries)

    @property
    def inputs(self) -> int:
        return len(self.samples.label)

    @property
    def right(self) -> np.ndarray:
        """Per input, whether the model gets it right unchanged."""
        return self.samples.clean_prediction == self.samples.label

    @property
    def unbroken(self) -> np.ndarray:
        """Per input, whether the model gets it right and still does on the example."""
        return self.right & (self.samples.prediction == self.samples.label)

    @property
    def attacked(self) -> np.ndarray:
        """Per input, whether there was anything to achieve: it was right, or not yet at its target."""
        each = self.samples
        if self.setup.targeted:
            return (each.target != each.label) & (each.target != each.clean_prediction)
        return self.right

    @property
    def clean_accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def robust_accuracy(self) -> float:
        """The share of all inputs not broken: an upper bound on the true figure."""
        return float(self.unbroken.mean())

    @property
    def success_rate(self) -> float:
        """The share of attacked inputs that were fooled; NaN if none was attacked."""
        return float(self.samples.fooled[self.attacked].mean()) if self.attacked.any() else math.nan

    @property
    def median_distance(self) -> float:
        """Over attacked inputs, with failures counted as infinite; NaN if none was attacked."""
        found = np.where(self.samples.fooled, self.samples.distance, np.inf)[self.attacked]
        return float(np.median(found)) if len(found) else math.nan

    def robust_accuracy_at(self, eps: float) -> float:
        """The share of all inputs that are right and have no example within `eps`."""
        if self.setup.stop != "smallest":
            raise InputError(
                "A search at a fixed radius stops at any example within it, so it says nothing about "
                "other radii. Run it without eps to get the whole curve."
            )
        if self.setup.eps is not None and eps > self.setup.eps:
            raise InputError(f"The search went no further than eps={self.setup.eps:g}. Run it without eps.")
        beyond = self.samples.distance > eps * (1 + 1e-6)
        return float((self.unbroken | (self.right & beyond)).mean())

    def class_name(self, number: int) -> str:
        names = self.card.classes
        return names[number] if names and 0 <= number < len(names) else "none" if number < 0 else str(number)
