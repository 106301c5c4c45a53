"""Which records each shadow trains on."""

import math
from dataclasses import dataclass

import numpy as np

# The share of a pool that a shadow trains on. Beyond these, too few shadows have a record, or lack it.
LEAST, MOST = 1 / 4, 2 / 3


@dataclass(frozen=True)
class Design:
    """Shadows come in rounds, within which every record is in some and out of others.

    A shadow depends on its number and not on how many there are, so more can be added later.
    """

    pools: list[tuple[np.ndarray, int]]  # places among the records, and how many of them a shadow gets
    seed: int

    @property
    def round(self) -> int:
        places, count = self.pools[0]
        return math.ceil(len(places) / min(count, len(places) - count) - 0.05)

    def seed_of(self, number: int) -> int:
        return int(np.random.default_rng([self.seed, 0, number]).integers(2**31))

    def rows(self, number: int, y: np.ndarray) -> np.ndarray:
        turn, place = divmod(number, self.round)
        generator, chosen = np.random.default_rng([self.seed, 1, turn]), []
        for places, count in self.pools:
            chosen.append(np.roll(generator.permutation(places), place * len(places) // self.round)[:count])
        rows, own = np.concatenate(chosen), np.random.default_rng(self.seed_of(number))
        # Some learners refuse labels with a gap, so a class that is left out gets one record.
        spare = own.permutation(np.concatenate([places for places, _ in self.pools]))
        classes, first = np.unique(y[spare], return_index=True)
        return own.permutation(np.concatenate([rows, spare[first[~np.isin(classes, y[rows])]]]))


def portion(pool: int, wanted: int) -> int:
    return max(1, round(float(np.clip(wanted, LEAST * pool, MOST * pool))))
