"""What a transfer or an extraction measured, beside its examples. All of it is plain JSON."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor


@dataclass
class Share:
    hits: int = 0
    total: int = 0

    @property
    def rate(self) -> float:
        return self.hits / self.total if self.total else math.nan

    def count(self, hits: Tensor) -> None:
        self.hits += int(hits.sum())
        self.total += len(hits)


@dataclass
class Stage:
    """The copy as it was after so many training queries, on inputs that it never saw."""

    queries: int
    agreement: Share = field(default_factory=Share)  # with the target's class
    accuracy: Share = field(default_factory=Share)


@dataclass
class Maker:
    """A substitute, or all of them together, and whom its examples fool."""

    name: str
    fools: list[Share]  # each substitute in turn, then the target
    agreement: Share = field(default_factory=Share)


@dataclass
class Evidence:
    budget: int | None
    recipe: str
    held: dict[str, int]  # the rows that the outsider had: seeds, pool and labelled
    ready: int = 0  # substitutes that it had, which come first among the makers
    training_queries: int = 0
    other_queries: int = 0  # beyond those and each input's checks: first contact, noise and the matrix
    network: str | None = None  # the copy's architecture, if one was trained
    wave: bool = False  # whether one plane wave did better than the copy in trials, and made the examples
    curve: list[Stage] = field(default_factory=list)
    noise: Share = field(default_factory=Share)
    makers: list[Maker] = field(default_factory=list)  # with several substitutes, the last is the ensemble

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Evidence:
        curve = [
            Stage(each["queries"], Share(**each["agreement"]), Share(**each["accuracy"]))
            for each in values["curve"]
        ]
        makers = [
            Maker(each["name"], [Share(**cell) for cell in each["fools"]], Share(**each["agreement"]))
            for each in values["makers"]
        ]
        return replace(cls(**values), curve=curve, makers=makers, noise=Share(**values["noise"]))
