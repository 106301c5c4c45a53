"""What a table's columns are, and how each may change. All of it is plain JSON.

A table's rows travel as *cells*: float64, a column for each that the model reads, holding a number in the
user's units, a category's position in its list, or NaN where the cell is missing.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

WIDE = 32  # columns, from which joining blocks costs less than it saves
PLAIN_TYPES = {np.dtype(code).name for code in "?bhilqBHILQefd"}

Rule = Literal["free", "fixed", "rising", "falling"]
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[+-]?(?i:inf|infinity)"
# What a spreadsheet would run. Such a cell is written with an apostrophe first, and read back without it.
FORMULA = rf"\s*(?!(?:{NUMBER}|[+-])\s*$)[=@+-][\s\S]*"


@dataclass(frozen=True)
class Column:
    name: str | int
    dtype: str  # pandas' name for it
    rule: Rule = "free"
    categories: list[Any] | None = None
    blank: str | None = None  # the text that marks a missing category where the model or the frame has one
    ordered: bool = False
    whole: bool = False
    middle: float = 0.0
    unit: float = 1.0  # a change of this size is a distance of 1
    low: float | None = None
    high: float | None = None
    most: float | None = None  # the largest change, in the column's own units

    def values(self, cells: np.ndarray) -> Any:
        """Its cells as an array of its own type."""
        import pandas as pd  # a third of a second, which a job on images need not pay

        if self.categories is None:
            kind = pd.api.types.pandas_dtype(self.dtype)
            return cells.astype(kind) if isinstance(kind, np.dtype) else pd.array(cells).astype(kind)
        kinds = self.categories if self.blank is None else [*self.categories, self.blank]
        codes = np.nan_to_num(cells, nan=-1 if self.blank is None else len(kinds) - 1).astype(int)
        if self.dtype == "category":
            return pd.Categorical.from_codes(codes, kinds, ordered=self.ordered)
        return pd.Series(kinds, dtype=self.dtype).array.take(codes, allow_fill=True)


@dataclass(frozen=True)
class OneHot:
    columns: list[int]
    optional: bool  # whether all zeros is valid, as when the first category was dropped


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    one_hot: list[OneHot]
    names: list[str | int]  # of all the input's columns, with the label and those ignored
    header: bool
    label: str | int | None
    constraints: dict[str, Any] = field(default_factory=dict)  # as the user gave them

    @property
    def confined(self) -> bool:
        """Whether the user has said how far an attacker can go, so that no radius need be set."""
        return bool(self.constraints.keys() & {"changeable", "fixed", "rising", "falling", "max_change"})

    def frame(self, cells: np.ndarray) -> Any:
        """The columns that the model reads."""
        return frame_of(self.columns, cells, [each.name for each in self.columns])

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Table:
        columns = [Column(**each) for each in values["columns"]]
        groups = [OneHot(**each) for each in values["one_hot"]]
        return replace(cls(**values), columns=columns, one_hot=groups)


@dataclass(frozen=True)
class Records:
    """Rows of a table as the user gave them."""

    table: Table
    cells: np.ndarray
    frame: Any  # all columns, with the user's index and types
    text: Any = None  # a frame of the same cells as a file spells them, if there was one
    from_array: bool = False

    def take(self, rows: np.ndarray) -> Records:
        text = None if self.text is None else self.text.iloc[rows]
        return Records(self.table, self.cells[rows], self.frame.iloc[rows], text, self.from_array)

    def holding(self, cells: np.ndarray) -> Any:
        """A copy of the frame with these cells in place of its own."""
        frame = self.frame.copy()
        for at in np.flatnonzero(changed(self.cells, cells).any(0)):
            column = self.table.columns[at]
            frame.isetitem(self.table.names.index(column.name), column.values(cells[:, at]))
        return frame


def changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Per cell, whether it differs. Two missing cells do not."""
    return (before != after) & ~(np.isnan(before) & np.isnan(after))


def frame_of(
    columns: Sequence[Column],
    cells: np.ndarray,
    names: Sequence[Any],
    values: Callable[[int], Any] | None = None,
) -> Any:
    """Each column in its own type. `values` gives those that are not plain numbers, by their place."""
    import pandas as pd  # a third of a second, which a job on images need not pay

    # Numbers go in a block for each type: column by column, a wide table costs more than the model does.
    blocks, others = defaultdict(list), {}
    for at, column in enumerate(columns):
        if len(columns) > WIDE and column.categories is None and column.dtype in PLAIN_TYPES:
            blocks[column.dtype].append(at)
        else:
            others[at] = column.values(cells[:, at]) if values is None else values(at)
    parts = [
        pd.DataFrame(cells[:, places].astype(dtype, copy=False), columns=np.array(places), copy=False)
        for dtype, places in blocks.items()
    ]
    parts += [pd.DataFrame(others)] if others else []
    frame = parts[0] if len(parts) == 1 else pd.concat(parts, axis=1).sort_index(axis=1)
    frame.columns = names
    return frame
