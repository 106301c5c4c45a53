"""scikit-learn estimators and pipelines, XGBoost and LightGBM."""

import os
from pathlib import Path
from typing import Any

import xxhash

from epsball.core.model import Card, Model
from epsball.models.estimators.files import read_estimator
from epsball.models.estimators.model import Estimator, FittedCard

__all__ = ["Estimator", "FittedCard", "adapt"]


def adapt(model: Any, card: Card, threshold: float | None = None, trust: bool = False) -> Model:
    """An object with `predict`, or its file. The second class wins from the probability `threshold` up."""
    if isinstance(model, str | os.PathLike):
        path = Path(model).expanduser()
        return Estimator(
            read_estimator(path, trust), card, threshold, xxhash.xxh3_128_hexdigest(path.read_bytes())
        )
    return Estimator(model, card, threshold)
