"""Attacks that set a record's score against what shadows make of that same record."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

PRIOR = 8.0  # shadows' worth of weight for the variance of all records, against one record's own
TEMPERATURE = 2.0
SLOPES = (0.0, 0.3, 0.6, 0.9)  # for offline RMIA; a stand-in chooses


class Side(NamedTuple):
    """Per record, over the shadows that trained on it, or over those that did not."""

    mean: np.ndarray  # of the margin; NaN without such a shadow
    squares: np.ndarray
    shadows: np.ndarray
    chance: np.ndarray  # the mean of the softened probability

    @classmethod
    def of(cls, margins: np.ndarray, among: np.ndarray) -> Side:
        count = among.sum(0)
        some = np.where(count > 0, count, np.nan)
        mean = (margins * among).sum(0) / some
        squares = np.where(among, margins - mean, 0) ** 2
        return cls(mean, squares.sum(0), count, (expit(margins / TEMPERATURE) * among).sum(0) / some)

    def spread(self, prior: float = PRIOR) -> np.ndarray:
        free = (self.shadows - 1).clip(0)
        pooled = self.squares.sum() / free.sum() if free.any() else 1.0
        return np.sqrt((prior * max(pooled, 1e-6) + self.squares) / (prior + free))

    def filled(self, other: Side) -> Side:
        """Where no shadow lies on this side, the other side moved by the usual gap."""
        gaps = self.mean - other.mean
        gap = np.nanmean(gaps) if not np.isnan(gaps).all() else 0.0
        mean = np.where(self.shadows > 0, self.mean, other.mean + gap)
        return self._replace(
            mean=mean, chance=np.where(self.shadows > 0, self.chance, expit(mean / TEMPERATURE))
        )


@dataclass(frozen=True)
class Reference:
    inside: Side
    outside: Side

    @classmethod
    def of(cls, margins: np.ndarray, inside: np.ndarray) -> Reference:
        """Both are [shadows, records]."""
        first, second = Side.of(margins, inside), Side.of(margins, ~inside)
        return cls(first.filled(second), second.filled(first))


def lira(margin: np.ndarray, reference: Reference) -> np.ndarray:
    """The log-ratio of two normal densities (Carlini et al., 2022)."""

    def density(side: Side) -> np.ndarray:
        spread = side.spread()
        return -(((margin - side.mean) / spread) ** 2) / 2 - np.log(spread)

    return density(reference.inside) - density(reference.outside)


def lira_offline(margin: np.ndarray, reference: Reference) -> np.ndarray:
    """One-sided, since a model that is unusually unsure of a record has not memorised it."""
    return (margin - reference.outside.mean) / reference.outside.spread()


def rmia(margin: np.ndarray, reference: Reference) -> np.ndarray:
    """The log of P(x) over its mean among shadows (Zarifzadeh et al., 2024).

    The paper ranks this ratio among other records, which keeps its order and only adds ties.
    """
    usual = (reference.inside.chance + reference.outside.chance) / 2
    return log_expit(margin / TEMPERATURE) - np.log(usual)


def rmia_offline(margin: np.ndarray, reference: Reference, slope: float = 0.3) -> np.ndarray:
    """A member's probability is taken to be `slope` times a non-member's, plus the rest of the way to 1."""
    usual = ((1 + slope) * reference.outside.chance + 1 - slope) / 2
    return log_expit(margin / TEMPERATURE) - np.log(usual)


def comparison(margin: np.ndarray, reference: Reference, online: bool, spreads: bool) -> np.ndarray:
    """[records, features], from which a network learns the ratio that LiRA assumes to be normal."""
    features = [margin]
    for side in (reference.outside, reference.inside)[: 1 + online]:
        spread = side.spread(prior=2) if spreads else np.ones_like(margin)
        features += [side.mean, np.log(spread), np.arcsinh((margin - side.mean) / spread)]
    return np.stack(features, 1)
