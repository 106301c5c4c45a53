"""Numbers and names as a reader wants them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from epsball.core.result import Finding, Outcome, Setup
from epsball.core.space import LEVELS
from epsball.report.parts.intervals import share_interval

NORMS = {"linf": "L∞", "l2": "L2", "l1": "L1", "l0": "L0", "l0-pixels": "L0"}
COUNTED = {"l0": "value", "l0-pixels": "pixel"}


class Tile(NamedTuple):
    """A figure at the top of a report."""

    name: str
    value: str
    note: str


def percent(share: float) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{share:.{max(1, math.ceil(-math.log10(min(share, 1 - share))) - 2)}%}"


def interval(count: int, total: int) -> str:
    low, high = share_interval(count, total)
    return f"95% interval {percent(low)} to {percent(high)}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def remarks(findings: Iterable[Finding]) -> list[str]:
    return [f"{'Warning' if each.warning else 'Note'}: {each.text}" for each in findings]


def score(setup: Setup) -> str:
    """What the share of right answers is called: within one class, it is that class's recall."""
    return "accuracy" if setup.only is None else "recall"


def level(setup: Setup) -> float | None:
    """One step of the grid, where an L∞ distance is best read as a number of steps."""
    if not (setup.grid and setup.norm == "linf"):
        return None
    low, high = setup.bounds
    return float(np.max(np.subtract(high, low))) / LEVELS


def size(setup: Setup, distance: float) -> str:
    """A distance in its natural unit: `8/255`, `12 pixels`, `0.5`."""
    if setup.norm in COUNTED:
        return counted(distance, "cell" if setup.table else COUNTED[setup.norm])
    levels = distance * LEVELS
    if step := level(setup):
        in_levels = math.isclose(step, 1 / LEVELS)
    else:  # papers search floats, and still give their radius as 8/255
        is_radius = setup.norm == "linf" and math.isclose(distance, setup.eps or 0, rel_tol=1e-4)
        in_levels = setup.image and is_radius and round(levels, 3) in range(1, 33)
    return f"{levels:.4g}/{LEVELS}" if in_levels else number(distance)


def short_names(outcome: Outcome) -> Callable[[int], str]:
    """Names a class by its first synonym ("tench, Tinca tinca"), unless another class shares that."""
    uses = Counter(name.split(", ")[0] for name in outcome.card.classes or ())

    def short(number: int) -> str:
        name = outcome.class_name(int(number))
        return first if uses[first := name.split(", ")[0]] == 1 else name

    return short
