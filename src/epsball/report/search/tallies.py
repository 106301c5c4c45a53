"""Counts and curves that follow from the samples. Failures always count."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from epsball.core.result import Outcome

CURVE_POINTS = 200
RARE = 0.1  # of the inputs


@dataclass(frozen=True)
class ClassTally:
    number: int
    name: str
    inputs: int
    right: int
    not_broken: int
    median_distance: float | None


@dataclass(frozen=True)
class Change:
    label: int
    became: int
    count: int


@dataclass(frozen=True)
class Stage:
    name: str
    broken: int
    accuracy: float


@dataclass(frozen=True)
class Budget:
    """Where the search stood when each input had been allowed so many queries."""

    queries: int
    success_rate: float
    median_distance: float | None


def seeks_smallest(outcome: Outcome) -> bool:
    """Whether distances were searched for, rather than being whatever fell inside the radius."""
    return outcome.setup.stop == "smallest"


def counts_queries(outcome: Outcome) -> bool:
    return outcome.setup.access != "gradients" and bool(outcome.attacked.any())


def broken(outcome: Outcome) -> np.ndarray:
    """Per input, whether the search fooled the model, which an input that was already wrong does not show."""
    return outcome.attacked & outcome.samples.fooled


def distances(outcome: Outcome) -> np.ndarray:
    """Per input, the size of the change that fools the model; infinite without one."""
    return np.where(outcome.samples.fooled, outcome.samples.distance, np.inf)


def per_class(outcome: Outcome) -> list[ClassTally]:
    right, unbroken, attacked, found = outcome.right, outcome.unbroken, outcome.attacked, distances(outcome)
    tallies = []
    for number in np.unique(outcome.samples.label).tolist():
        own = outcome.samples.label == number
        sizes = found[own & attacked]
        median = float(np.median(sizes)) if len(sizes) and seeks_smallest(outcome) else None
        counts = int(own.sum()), int(right[own].sum()), int(unbroken[own].sum())
        tallies.append(ClassTally(number, outcome.class_name(number), *counts, median))
    return tallies


def rare_class(outcome: Outcome) -> ClassTally | None:
    """The rarer of two classes, if a model that never gave it would still look good."""
    if outcome.setup.class_count != 2 or not outcome.setup.labelled:
        return None
    rare = min(per_class(outcome), key=lambda each: each.inputs)
    return rare if rare.inputs < RARE * outcome.inputs else None


def changes(outcome: Outcome) -> list[Change]:
    """Which class became which, the commonest first."""
    hit, each = broken(outcome), outcome.samples
    pairs = Counter(sorted(zip(each.label[hit].tolist(), each.prediction[hit].tolist(), strict=True)))
    return [Change(label, became, count) for (label, became), count in pairs.most_common()]


def stages(outcome: Outcome) -> list[Stage]:
    """The accuracy after each stage of the standard ensemble, which papers quote."""
    if outcome.setup.method != "autoattack":
        return []
    left, after = int(outcome.right.sum()), []
    for move in outcome.moves:
        left -= move.broken
        after.append(Stage(move.name, move.broken, left / outcome.inputs))
    return after


def accuracy_at(outcome: Outcome, distance: float) -> float:
    """The curve at a distance that was found, which rounding can put a hair beyond `eps`."""
    return outcome.robust_accuracy_at(min(distance, outcome.setup.eps or distance))


def accuracy_by_radius(outcome: Outcome) -> list[tuple[float, float]]:
    """Points of the falling staircase: each accuracy holds at its radius, and bounds it from there on."""
    if not seeks_smallest(outcome):
        return []
    found = outcome.samples.distance[outcome.right & ~outcome.unbroken]
    found = found[np.isfinite(found)]
    radii = np.unique(found)
    if len(radii) > CURVE_POINTS:
        radii = np.unique(np.quantile(found, np.linspace(0, 1, CURVE_POINTS), method="lower"))
    return [(radius, accuracy_at(outcome, radius)) for radius in [0.0, *radii.tolist()]]


def most_queries(outcome: Outcome) -> int:
    return max(outcome.setup.query_limit or 0, int(outcome.samples.queries.max()), 1)


def success_cost(outcome: Outcome, within: float | None = None) -> np.ndarray:
    """Per attacked input, the queries spent until it was fooled (`within` a distance); infinite if never."""
    each = outcome.samples
    if within is None:
        cost = np.where(each.found_at >= 0, each.found_at, each.queries).astype(float)
    else:
        cost = np.where(each.distance <= within, each.queries, np.inf)
        position, spent, _ = outcome.trace[outcome.trace[:, 2] <= within].T
        np.minimum.at(cost, position.astype(int), spent)
    return np.where(each.fooled, cost, np.inf)[outcome.attacked]


def median_distance_after(outcome: Outcome, queries: int) -> float:
    best = np.where(outcome.samples.queries <= queries, distances(outcome), np.inf)
    position, _, distance = outcome.trace[outcome.trace[:, 1] <= queries].T
    np.minimum.at(best, position.astype(int), distance)
    return float(np.median(np.where(outcome.samples.fooled, best, np.inf)[outcome.attacked]))


def success_by_queries(outcome: Outcome) -> list[Budget]:
    """At 1, 3, 10, 30, ... queries an input, and at the limit."""
    if not counts_queries(outcome):
        return []
    most, cost = most_queries(outcome), success_cost(outcome)
    marks = [lead * 10**power for power in range(len(str(most))) for lead in (1, 3)]
    return [
        Budget(
            queries,
            float((cost <= queries).mean()),
            median_distance_after(outcome, queries) if seeks_smallest(outcome) else None,
        )
        for queries in [*(mark for mark in marks if mark < most), most]
    ]
