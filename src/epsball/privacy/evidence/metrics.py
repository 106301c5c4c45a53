"""How well scores tell members from non-members. Tied scores are always counted together."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

RATES = (0.01, 0.001)  # of false positives; the first is the headline
LEAST_FALSE = 3  # false positives that a rate must allow: none in n bounds the rate only to 3/n


@dataclass(frozen=True)
class Found:
    """The members above the highest threshold that keeps false positives within `rate`."""

    rate: float
    threshold: float
    members: int
    false_positives: int
    share: float
    interval: tuple[float, float]


def needed(rate: float) -> int:
    """The fewest non-members that support a rate of false positives."""
    return math.ceil(LEAST_FALSE / rate - 1e-9)


def threshold_at(outside: np.ndarray, rate: float) -> float:
    return float(np.sort(outside)[-1 - int(rate * len(outside) + 1e-9)])


def found_at(inside: np.ndarray, outside: np.ndarray, rate: float, doubt: float = 0.05) -> Found | None:
    """None where there are too few non-members for this rate. `doubt` is the interval's chance to miss."""
    if len(outside) < needed(rate):
        return None
    threshold = threshold_at(outside, rate)
    members, false = int((inside > threshold).sum()), int((outside > threshold).sum())
    return Found(
        rate, threshold, members, false, members / len(inside), interval(inside, outside, rate, doubt)
    )


def interval(inside: np.ndarray, outside: np.ndarray, rate: float, doubt: float) -> tuple[float, float]:
    """Clopper-Pearson bounds, mixed over where the true threshold may lie.

    A binomial number k of non-members lies above it, so it is between the k-th and the next highest of them.
    """
    total, others = len(inside), len(outside)
    above = np.arange(*(stats.binom.ppf([1e-7, 1 - 1e-7], others, rate).astype(int) + np.array([0, 1])))
    weights = stats.binom.pmf(above, others, rate)
    ranked = np.concatenate([[np.inf], np.sort(outside)[::-1], [-np.inf]])
    fewest, most = (
        total - np.searchsorted(np.sort(inside), ranked[above + next], "right") for next in (0, 1)
    )

    def quantile(hits: np.ndarray, misses: np.ndarray, level: float) -> float:
        def below(share: float) -> float:
            each = special.betainc(hits.clip(1e-300), misses.clip(1e-300), share)
            return float(each @ weights / weights.sum()) - level

        least, greatest = 1e-12, 1 - 1e-12
        return (
            0.0
            if below(least) >= 0
            else 1.0
            if below(greatest) <= 0
            else optimize.brentq(below, least, greatest)
        )

    return quantile(fewest, total - fewest + 1, doubt / 2), quantile(most + 1, total - most, 1 - doubt / 2)


def placements(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The share of `among` that lies below each score; a tie counts half."""
    ordered = np.sort(among)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (
        2 * len(among)
    )


def auc(inside: np.ndarray, outside: np.ndarray) -> float:
    return float(placements(inside, outside).mean())


def auc_interval(inside: np.ndarray, outside: np.ndarray, doubt: float = 0.05) -> tuple[float, float]:
    """DeLong's, widened so that a perfect split of a few records is not taken for certain."""
    sides = placements(inside, outside), placements(outside, inside)
    variance = sum(each.var() / max(1, len(each) - 1) + 1 / len(each) ** 2 for each in sides)
    centre, half = sides[0].mean(), stats.norm.isf(doubt / 2) * math.sqrt(variance)
    return float(max(0, centre - half)), float(min(1, centre + half))


def merit(inside: np.ndarray, outside: np.ndarray) -> float:
    """The share found around the headline rate. One threshold alone would be too noisy to choose by."""
    shares = [(inside > threshold_at(outside, RATES[0] * factor)).mean() for factor in (0.5, 1, 2)]
    return float(np.average([np.mean(shares), auc(inside, outside)], weights=[999, 1]))  # the AUC breaks ties
