"""Ways in which a membership figure can mislead: overlap, a shift between the sets, and unlike shadows."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor

from epsball.privacy.answers.form import correct, margin
from epsball.privacy.evidence.metrics import auc, auc_interval
from epsball.privacy.records.values import row_hashes
from epsball.privacy.shadows.training import Shadows

BLIND_ROWS = 2000  # of each set


def shared(x: Tensor, members: int) -> np.ndarray:
    """Per record, whether the other set holds the same values."""
    hashes = row_hashes(x)
    first, second = hashes[:members], hashes[members:]
    return np.concatenate([np.isin(first, second), np.isin(second, first)])


@dataclass(frozen=True)
class Blind:
    """How well the sets can be told apart by the records and their labels alone."""

    auc: float
    told_apart: bool


def blind(values: np.ndarray, y: np.ndarray, members: int, seed: int) -> Blind:
    generator = np.random.default_rng([seed, 2])
    count = min(members, len(y) - members, BLIND_ROWS) // 2 * 2
    sides = [generator.permutation(side)[:count] for side in np.split(np.arange(len(y)), [members])]
    rows = np.stack(sides, 1).ravel()
    # A change of brightness or contrast is spread over all pixels, and shows best in their mean and spread.
    x = np.column_stack([values[rows], values[rows].mean(1), values[rows].std(1), y[rows]])
    inside, scores = rows < members, np.zeros(len(rows))
    for half in (np.arange(len(rows)) < count, np.arange(len(rows)) >= count):
        forest = RandomForestClassifier(
            25, max_depth=6, max_features=0.25, min_samples_leaf=5, random_state=seed % 2**32
        )
        forest.set_params(n_jobs=torch.get_num_threads()).fit(x[half], inside[half])
        # Threads would add up the votes in another order on each run.
        scores[~half] = forest.set_params(n_jobs=1).predict_proba(x[~half])[:, 1]
    found = auc(scores[inside], scores[~inside])
    return Blind(found, found > 0.54 and auc_interval(scores[inside], scores[~inside], 0.001)[0] > 0.5)


@dataclass(frozen=True)
class Likeness:
    """Pairs are for the records trained on, and for those not trained on."""

    accuracy: list[float]  # the shadows'
    surer: list[float]  # how often the target's margin beats a shadow's; a half where they are alike
    alike: bool


def likeness(answers: np.ndarray, members: int, shadows: Shadows) -> Likeness:
    among = slice(len(answers)) if shadows.online else slice(len(answers), None)
    theirs, inside = shadows.answers[:8, among], shadows.inside[:8, among]
    accuracy, surer, alike = [], [], True
    for own, side in zip(np.split(answers, [members]), (inside, ~inside), strict=True):
        accuracy.append(float(correct(theirs[side]).mean()))
        surer.append(auc(margin(own), margin(theirs[side])))
        noise = 1 / len(own) ** 0.5
        alike &= (
            abs(accuracy[-1] - float(correct(own).mean())) < 0.07 + noise
            and abs(surer[-1] - 0.5) < 0.2 + noise
        )
    return Likeness(accuracy, surer, alike)
