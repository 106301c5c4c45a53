"""A model's answers in the one form that all attacks read, and the statistics of a single answer.

An answer is a row of log-probabilities with the record's own class first.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.privacy.answers.asking import NEVER, Asked

WIDEST = 100  # classes; beyond this only the likeliest are kept apart
LIKELIEST = 15
ZERO = -68.0  # a log-probability below this was a probability of 0


def arranged(logs: Tensor, y: Tensor) -> np.ndarray:
    own = logs.gather(1, y[:, None])
    places = torch.arange(logs.shape[1] - 1)
    others = logs.gather(1, places + (places >= y[:, None]))
    if logs.shape[1] > WIDEST:
        others = others.sort(1, descending=True).values
        others = torch.cat([others[:, :LIKELIEST], others[:, LIKELIEST:].logsumexp(1, keepdim=True)], 1)
    return torch.cat([own, others], 1).numpy()


def floored(answers: np.ndarray) -> np.ndarray:
    """Zeros, as from a forest's votes, become half of the least probability seen: rare, and not absurd."""
    zeros = answers < ZERO
    least = min(float(answers[~zeros].min(initial=0)), np.log(0.01)) - np.log(2)
    return np.where(zeros, np.float32(least), answers)


def widened(logs: Tensor, classes: int) -> Tensor:
    return F.pad(logs, (0, classes - logs.shape[1]), value=NEVER)


def answers_of(ask: Asked, x: Tensor, y: Tensor, classes: int, places: Tensor | None = None) -> np.ndarray:
    """`places` gives the class number of each of the model's outputs, where they differ."""
    parts = []
    for rows, labels in zip(x.split(4096), y.split(4096), strict=True):
        logs = ask(rows)
        if places is not None:
            logs = torch.full((len(rows), classes), NEVER).index_copy_(1, places, widened(logs, len(places)))
        parts.append(arranged(widened(logs, classes), labels))
    return floored(np.concatenate(parts))


def margin(answers: np.ndarray) -> np.ndarray:
    """log(p / (1 - p)) of the record's own class. It ranks as the loss does, but never rounds off."""
    logs = torch.from_numpy(answers).double()
    return (logs[..., 0] - logs[..., 1:].logsumexp(-1)).numpy()


def correct(answers: np.ndarray) -> np.ndarray:
    return answers[..., 0] >= answers[..., 1:].max(-1)


def entropy(answers: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the modified entropy (Song and Mittal, 2021)."""
    odds, others = margin(answers), np.exp(answers[..., 1:].astype(float))
    loss = np.logaddexp(0, -odds)
    modified = -np.expm1(-loss) * loss - (others * np.log1p(-others.clip(max=1 - 1e-12))).sum(-1)
    return -np.log(modified.clip(1e-300))
