"""How a shadow is made: the user's `train`, or a clone of the estimator."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.models.estimators import Estimator
from epsball.models.estimators.structure import kind, shape_of
from epsball.models.loading import code
from epsball.privacy.evidence.contents import parts_of

Train = Callable[[Any, Any, int], Any]


@dataclass(frozen=True)
class Recipe:
    train: Train
    name: str
    forks: bool = False  # whether it is known to be safe in a forked process, which starts at once


@dataclass(frozen=True)
class Clone:
    blank: Any

    def __call__(self, x: Any, y: Any, seed: int) -> Any:
        estimator = clone(self.blank)
        seeds = {name: seed for name in estimator.get_params() if name.rpartition("__")[2] == "random_state"}
        return estimator.set_params(**seeds).fit(x, y)


def recipe_for(train: Any, model: Model | None) -> Recipe | None:
    if train is None:
        return cloned(model.estimator) if isinstance(model, Estimator) else None
    if isinstance(train, str) and ":" not in train:
        raise InputError(f"--train must name a function, as in train.py:train, not {train!r}.")
    function = code.find(train) if isinstance(train, str) else train
    if not callable(function):
        raise InputError(f"train must be a function of (x, y, seed), not a {type(function).__name__}.")
    return Recipe(
        function, train if isinstance(train, str) else getattr(train, "__name__", type(train).__name__)
    )


def cloned(estimator: Any) -> Recipe | None:
    """None where a clone would not learn afresh: one with a frozen part would still know the members."""
    if not (hasattr(estimator, "get_params") and hasattr(estimator, "fit")):
        return None
    if any(
        kind(part) == "FrozenEstimator" or getattr(part, "cv", None) == "prefit"
        for _, part in parts_of(estimator)
    ):
        return None
    # A forest uses no pool of threads or processes that a fork could leave half alive. A search may.
    forks = sys.platform == "linux" and shape_of(estimator) == "votes" and not kind(estimator).endswith("CV")
    try:
        return Recipe(Clone(clone(estimator)), f"a clone of the {type(estimator).__name__}", forks)
    except TypeError, RuntimeError:
        return None


def allow_new_categories(estimator: Any) -> None:
    """A shadow has seen only some of the records, and is asked about all of them."""
    for _, part in parts_of(estimator):
        if kind(part) == "OneHotEncoder" and part.handle_unknown == "error":
            part.handle_unknown = "ignore"
        elif kind(part) == "OrdinalEncoder" and part.handle_unknown == "error":
            part.handle_unknown, part.unknown_value = "use_encoded_value", -1
