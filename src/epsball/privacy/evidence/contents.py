"""Training rows that lie in the model itself, where no attack is needed to read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from epsball.core.model import Model
from epsball.privacy.records.values import row_hashes

# Where scikit-learn keeps them, as the steps before have transformed them.
KEPT = {
    "_fit_X": "as its neighbours",
    "support_vectors_": "as support vectors",
    "X_train_": "for its kernel",
    "X_fit_": "for its kernel",
    "X_": "as its graph",
}
FEWEST_COPIES = 5  # exact matches elsewhere, which rules out chance


@dataclass(frozen=True)
class Stored:
    rows: int
    holder: str
    purpose: str


def parts_of(root: Any) -> Iterator[tuple[tuple[str, str], Any]]:
    """Everything that an object holds, each with its holder's type and its name there."""
    pending: list[tuple[tuple[str, str], Any]] = [(("", ""), root)]
    seen = set()
    while pending:
        place, part = pending.pop()
        if id(part) in seen or isinstance(part, str | int | float | type | ModuleType | FunctionType):
            continue
        seen.add(id(part))
        yield place, part
        if isinstance(part, dict):
            pending += [((place[0], str(key)), each) for key, each in part.items()]
        elif isinstance(part, list | tuple):
            pending += [(place, each) for each in part]
        elif isinstance(getattr(part, "__dict__", None), dict):
            pending += [((type(part).__name__, key), each) for key, each in vars(part).items()]


def stored_rows(model: Model, members: Tensor) -> Stored | None:
    """The largest store of training rows in an estimator or a module."""
    found, hashes = [], None
    root = getattr(model, "estimator", getattr(model, "module", None))
    for (holder, name), part in parts_of(root):
        if not (isinstance(part, np.ndarray | Tensor) or sparse.issparse(part)) or part.ndim < 2:
            continue
        if name in KEPT or (holder, name) == ("Nystroem", "components_"):
            found.append(Stored(part.shape[0], holder, KEPT.get(name, "for its kernel")))
        elif np.prod(part.shape[1:]) == members[0].numel() and is_dense_numbers(part):
            hashes = row_hashes(members) if hashes is None else hashes
            rows = part if isinstance(part, Tensor) else torch.tensor(part)
            if (count := len(np.intersect1d(row_hashes(rows), hashes))) >= FEWEST_COPIES:
                found.append(Stored(count, holder, f"in {name}"))
    return max((each for each in found if each.rows), key=lambda each: each.rows, default=None)


def is_dense_numbers(part: Any) -> bool:
    if isinstance(part, Tensor):
        return part.layout is torch.strided and not (part.is_quantized or part.is_complex())
    return isinstance(part, np.ndarray) and part.dtype.kind in "fiu" and part.itemsize <= 8
