"""From the values in a reply to scores or class numbers, trusting nothing about them."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from epsball.core.errors import InputError
from epsball.core.outputs import MOST_CLASSES
from epsball.models.endpoint.faults import Unusable
from epsball.models.wording import some

# Scores come before labels, since an audit uses the most that a model gives.
LIKELY_NAMES = ("proba|softmax", "logit", "score", "predict|label|class")


def choose(names: Collection[str], wanted: str | None) -> str:
    """Which of a server's outputs to read."""
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or next(iter(names))
    if not names:
        raise Unusable("sent a reply with no outputs")
    if wanted is None:
        matches = ([name for name in names if re.search(part, name, re.I)] for part in LIKELY_NAMES)
        if len(best := next(filter(None, matches), [])) == 1:
            return best[0]
    problem = "several outputs" if wanted is None else f"no output {wanted!r}"
    raise InputError(f"The server has {problem}. Choose from {some(names, 12)} with --output.")


def column(rows: Any, wanted: str | None) -> Any:
    """One output, from a reply with an object for each row or a list for each output."""
    if isinstance(rows, dict):
        return rows[choose(rows, wanted)]
    if not (rows and isinstance(rows[0], dict)):
        return rows
    names = list(rows[0])
    # A data frame of scores has a column for each class.
    if wanted is None and len(names) > 1 and all(isinstance(rows[0][name], float | None) for name in names):
        return [[row[name] for name in names] for row in rows]
    name = choose(names, wanted)
    return [row[name] for row in rows]


class Answers:
    """Holds every reply to the kind and width of the first. NaN marks a row with no answer."""

    def __init__(self, classes: tuple[str, ...] | None) -> None:
        self.numbers = {name: number for number, name in enumerate(classes or ())}
        self.width = 0  # until a reply has been read
        self.labels = False

    def read(self, values: Any, rows: int, batched: bool) -> np.ndarray:
        table = np.array(values if batched else [values], object)
        if table.ndim == 0 or len(table) != rows or not table.size:
            raise Unusable(f"sent {len(table) if table.ndim and table.size else 0} answers for {rows} rows")
        if sum(size > 1 for size in table.shape[1:]) > 1:
            raise Unusable(f"sent the shape {list(table.shape)}, not a label or class scores for each row")
        table = table.reshape(rows, -1)
        single = table.shape[1] == 1
        if single:
            table = np.array([[self._number(label)] for label in table[:, 0]])
        table = table.astype(float)
        usable = np.isfinite(table.max(1))  # minus infinity is a fair log-probability
        # Whole numbers are labels even as floats. Should they be saturated probabilities, rounding suits.
        labels = self.labels if self.width else single and bool((table == table.round())[usable].all())
        if self.width not in (0, table.shape[1]):
            raise Unusable(f"sent {table.shape[1]} values for each row, and earlier {self.width}")
        if labels:
            whole = (table == table.round()) | (table <= 1)
            usable &= (whole & (table >= 0) & (table < MOST_CLASSES))[:, 0]
            table = table.round()
        if usable.any():
            self.width, self.labels = table.shape[1], labels
        table[~usable] = np.nan
        return table

    def _number(self, label: Any) -> Any:
        if isinstance(label, int) and "-1" in self.numbers:  # classes called -1 and 1
            label = str(label)
        if not isinstance(label, str) or label in self.numbers:
            return self.numbers.get(label, label)
        if label.isdecimal() and not (self.numbers and all(map(str.isdecimal, self.numbers))):
            return int(label)
        raise InputError(
            f"The server answered {str(label)[:80]!r}, which is not a known class. "
            "Name every class, in the order of the data's labels, with --classes."
        )
