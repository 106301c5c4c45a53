"""Labels in any of their usual forms, as int64 class numbers."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.data.names import numbers_for
from epsball.models.estimators import FittedCard
from epsball.models.text import class_text, entries, read_text, whole
from epsball.models.wording import cause, some


def class_numbers(y: Any, size: int | None, card: Card) -> Tensor | None:
    """One class number for each of `size` inputs, on the CPU."""
    if y is None:
        return None
    ready = (
        isinstance(y, Tensor) and y.dtype == torch.int64 and y.dim() == 1 and not isinstance(card, FittedCard)
    )
    labels = y.cpu() if ready else torch.from_numpy(_numbers(_array(y), card).astype(np.int64))
    if size is not None and len(labels) != size:
        raise InputError(f"There are {size:,} inputs but {len(labels):,} labels. Give one label per input.")
    return labels


def rows_of_class(only: Any, labels: Tensor | None, card: Card, among: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of the class `only`, and the rows `among` that have it. `labels` has every row's."""
    if labels is None:
        raise InputError(
            "--only picks inputs by their labels, and the data has none. For a table, add --label."
        )
    labels = labels[among]
    (number,) = numbers_for([class_text(only)], card)
    if number is None or not bool((labels == number).any()):
        names = [card.classes[each] if card.classes else each for each in labels.unique().tolist()]
        raise InputError(
            f"--only names {only!r}, and no input has that class. The labels are {some(names, 12)}."
        )
    return number, among[labels.numpy() == number]


def from_lines(path: Path) -> list[str]:
    lines = entries(read_text(path)).values()
    # Whole numbers lose any fraction or exponent. Others stay as they are, since 007 may be a name.
    return [line if line.isdecimal() or whole(line) is None else str(whole(line)) for line in lines]


def _array(y: Any) -> np.ndarray:
    if isinstance(y, Tensor):
        return np.atleast_1d(y.detach().cpu().double().numpy())
    try:
        if isinstance(y, list | tuple):
            y = [each.tolist() if isinstance(each, Tensor) else each for each in y]
        labels = np.atleast_1d(np.asarray(y))
        return np.array(labels.tolist()) if labels.dtype == object else labels
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read the labels ({cause(error)}). Give one class per input.") from error


def _numbers(labels: np.ndarray, card: Card) -> np.ndarray:
    if labels.size == len(labels):
        labels = labels.reshape(-1)
    if isinstance(card, FittedCard) and labels.dtype.kind in "biuf" and labels.ndim == 1:
        labels = np.array([class_text(each) for each in labels])
    if labels.dtype.kind in "US" and labels.ndim == 1:
        return _named(labels, card)
    if labels.dtype.kind not in "biuf":
        raise InputError("Some labels are neither numbers nor names. Give one class per input, none missing.")
    if labels.ndim == 2 and ((labels == 0) | (labels == 1)).all() and (labels.sum(1) == 1).all():
        return labels.argmax(1)
    if labels.ndim > 1:
        raise InputError(
            f"The labels have shape {labels.shape} and are not one-hot. Give one class per input; for "
            "probabilities, that is y.argmax(1)."
        )
    if labels.dtype.kind == "f" and (broken := ~np.isfinite(labels) | (labels != labels.round())).any():
        raise InputError(f"Labels must be whole class numbers, not {some(labels[broken][:3])}. Correct them.")
    return labels


def _named(labels: np.ndarray, card: Card) -> np.ndarray:
    distinct, places = np.unique(labels, return_inverse=True)
    names = [
        (each.decode(errors="replace") if isinstance(each, bytes) else each).strip()
        for each in distinct.tolist()
    ]
    numbers = numbers_for(names, card)
    if unknown := [repr(name) for name, number in zip(names, numbers, strict=True) if number is None]:
        known = f"its classes are {some(card.classes)}" if card.classes else "it has no class names"
        raise InputError(
            f"The model does not know the labels {some(unknown)}: {known}. Give class numbers, or list its "
            "classes in order with --classes."
        )
    return np.array(numbers)[places]
