"""Tables: CSV, Parquet and data frames. pandas is imported only by the modules that read them."""

from pathlib import Path
from typing import Any

import numpy as np

from epsball.core.model import Model
from epsball.models.estimators import Estimator

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


def is_table(x: Any) -> bool:
    if isinstance(x, str | Path):
        return str(x).lower().endswith(SUFFIXES)
    kind = type(x)
    return kind.__name__.endswith("DataFrame") or (kind.__module__, kind.__name__) == ("pyarrow.lib", "Table")


def is_unscaled(model: Model, x: Any) -> bool:
    """Whether `x` is an estimator's array that can only be a table, since it is not 8-bit, or 0 to 1."""
    if (
        not (isinstance(model, Estimator) and isinstance(x, np.ndarray) and x.ndim == 2)
        or x.dtype == np.uint8
    ):
        return False
    return x.dtype.kind != "f" or not ((x >= -1e-6) & (x <= 1 + 1e-6)).all()
