"""What a membership test found: values, and the figures that follow from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from epsball.core.model import Card
from epsball.core.result import Finding, Provenance
from epsball.privacy.evidence import metrics
from epsball.privacy.evidence.checks import Blind, Likeness
from epsball.privacy.evidence.contents import Stored
from epsball.privacy.evidence.metrics import RATES, Found

LISTED = 20  # of the most exposed members


@dataclass
class Question:
    """What was asked. All of it is plain JSON."""

    members: int
    non_members: int
    data: dict[str, str]
    access: str  # "scores", "labels" or "saved predictions"
    labelled: bool
    recipe: str | None
    shadows: int
    shadow_data: str | None
    shadow_size: int | None  # records that a shadow trained on
    train_size: int
    chosen_by: str  # "stand-ins", "rule" or "user"
    seed: int
    image: bool = False  # whether the result has a folder of pictures, which it never has


@dataclass
class Spent:
    seconds: float
    queries: int
    shadows_reused: int


@dataclass(frozen=True)
class ClassFigures:
    name: str
    members: int
    non_members: int
    found: int | None  # at the one threshold that gives 1% false positives over all classes
    false_positives: int | None
    auc: float | None


@dataclass(repr=False, eq=False)
class Exposure:
    """Every array has an entry for each member, and then one for each non-member."""

    attack: str  # the one whose scores lead
    all_scores: dict[str, np.ndarray]
    trials: dict[str, float]  # the share of members that each attack found in shadows standing in
    rows: np.ndarray  # each record's number in its own data
    shared: np.ndarray  # whether the other set holds the same record
    accuracy: list[float]  # on members, and on non-members
    per_class: list[ClassFigures]
    setup: Question
    card: Card
    cost: Spent
    provenance: Provenance
    stored: Stored | None = None
    blind: Blind | None = None
    likeness: Likeness | None = None
    findings: list[Finding] = field(default_factory=list)
    fail_over: float | None = None
    contents: dict[int, dict[str, Any]] = field(default_factory=dict)  # by row, only where asked for

    @property
    def scores(self) -> np.ndarray:
        """Higher means more likely a member."""
        return self.all_scores[self.attack]

    def sides(self, attack: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The members' scores and the non-members'."""
        scores = self.all_scores[attack or self.attack]
        return scores[: self.setup.members], scores[self.setup.members :]

    def found(self, rate: float = RATES[0], attack: str | None = None) -> Found | None:
        """The members found at this rate of false positives; None if the data cannot support it."""
        return metrics.found_at(*self.sides(attack), rate)

    @property
    def auc(self) -> float:
        return metrics.auc(*self.sides())

    def most_exposed(self, count: int = LISTED) -> np.ndarray:
        """The row numbers of the members that score highest."""
        return self.rows[np.argsort(-self.sides()[0], kind="stable")[:count]]


def by_class(scores: np.ndarray, y: np.ndarray, members: int, names: tuple[str, ...]) -> list[ClassFigures]:
    inside = np.arange(len(y)) < members
    supported = len(y) - members >= metrics.needed(RATES[0])
    above = scores > metrics.threshold_at(scores[members:], RATES[0])
    figures = []
    for each in np.unique(y).tolist():
        sides = [(y == each) & side for side in (inside, ~inside)]
        first, second = (int(side.sum()) for side in sides)
        found, false = (int(above[side].sum()) if supported else None for side in sides)
        auc = metrics.auc(scores[sides[0]], scores[sides[1]]) if first and second else None
        figures.append(
            ClassFigures(names[each] if each < len(names) else str(each), first, second, found, false, auc)
        )
    return figures
