"""An attack that needs no recipe: regression from a record's difficulty to the answer of a non-member.

It follows Bertran et al. (2023), but regresses on how two quick models fare on each record when it is left
out. Those see every record alike. Known non-members are used only to map that onto the target's scale.
"""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor

from epsball.privacy.answers.form import WIDEST, arranged, margin
from epsball.privacy.records.values import MOST_VALUES

TREES, TREE_ROWS = 50, 4000
FOLDS = 5


def ridge_left_out(values: np.ndarray, y: np.ndarray) -> Tensor:
    """[records, classes]: each record's ridge prediction from all the others, in closed form."""
    x = F.pad(torch.from_numpy(values[:, :: values.shape[1] // (2 * MOST_VALUES) + 1]), (0, 1), value=30.0)
    wanted = F.one_hot(torch.from_numpy(y)).float()
    mixing = torch.linalg.solve(
        (x.T @ x).double() + 0.3 * len(x) * torch.eye(x.shape[1]), x.T.double()
    ).float()
    own = (x * mixing.T).sum(1, keepdim=True)
    return (x @ (mixing @ wanted) - own * wanted) / (1 - own).clamp_min(1e-3)


class Difficulty:
    def __init__(self, values: np.ndarray, y: np.ndarray, seed: int) -> None:
        _, y = np.unique(y, return_inverse=True)
        labels, classes = torch.from_numpy(y), int(y.max()) + 1
        features = [np.zeros(len(y))]
        if classes > 1:
            linear = arranged(10 * ridge_left_out(values, y), labels)
            features = [margin(linear), linear[:, 0]]
        if 1 < classes <= WIDEST:
            rows = min(len(y), TREE_ROWS)
            forest = RandomForestClassifier(
                TREES,
                oob_score=True,
                max_samples=rows,
                random_state=seed % 2**32,
                n_jobs=torch.get_num_threads(),
            )
            votes = np.nan_to_num(forest.fit(values, y).oob_decision_function_)
            features.append(margin(arranged(torch.from_numpy(np.log(votes + 0.01)), labels)))
        plain = np.stack(features, 1)
        plain = ((plain - plain.mean(0)) / (plain.std(0) + 1e-9)).clip(-5, 5)
        common = y[:, None] == np.argsort(-np.bincount(y))[:WIDEST]
        self.design = np.column_stack([np.full(len(y), 10.0), plain, plain**2, 0.3 * common])
        self.fold = np.random.default_rng(seed).integers(FOLDS, size=len(y))

    def __call__(self, margins: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """By how many spreads each margin beats a non-member's. No record helps to fit its own fold."""
        scores = np.zeros(len(margins))
        for fold in range(FOLDS):
            known, asked = outside & (self.fold != fold), self.fold == fold
            if known.any():
                design = self.design[known]
                solver = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T)
                excess = margins - self.design @ (solver @ margins[known])
                misses = np.abs(excess[known])
                spread = (self.design @ (solver @ misses)).clip(0.4 * misses.mean() + 1e-9)
                scores[asked] = (excess / spread)[asked]
        return scores
