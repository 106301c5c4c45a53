"""What the examples did to a table: each changed cell, and how much each column was used."""

from dataclasses import dataclass

import numpy as np

from epsball.core.result import Outcome
from epsball.core.table import Column, changed
from epsball.report.search import tallies

RULES = {"free": "", "fixed": "fixed", "rising": "only rising", "falling": "only falling"}


@dataclass(frozen=True)
class Cell:
    column: str
    before: str
    after: str


@dataclass(frozen=True)
class ColumnUse:
    name: str
    examples: int  # that change it
    share: float
    usual: str  # its median change, or the category that it became most often
    unit: str
    limits: str
    movable: bool


def spelt(column: Column, cell: float) -> str:
    """With as few digits as give the same number back."""
    if column.categories is not None:
        return str(column.categories[int(cell)])
    if column.dtype.startswith("bool"):
        return str(bool(cell))
    return np.format_float_positional(
        np.float32(cell) if column.dtype.lower() == "float32" else cell, trim="-"
    )


def title(column: Column) -> str:
    return column.name if isinstance(column.name, str) else f"column {column.name}"


def changed_cells(outcome: Outcome, at: int) -> list[Cell]:
    """The largest change first."""
    assert outcome.records is not None
    before, after, columns = outcome.records.cells[at], outcome.examples[at], outcome.records.table.columns

    def size(place: int) -> float:
        return 1.0 if columns[place].categories else abs(after[place] - before[place]) / columns[place].unit

    return [
        Cell(title(columns[place]), spelt(columns[place], before[place]), spelt(columns[place], after[place]))
        for place in sorted(np.flatnonzero(changed(before, after)).tolist(), key=size, reverse=True)
    ]


def column_uses(outcome: Outcome) -> list[ColumnUse]:
    """Every column that the model reads, the most used first."""
    if outcome.records is None:
        return []
    table, broken, uses = outcome.records.table, tallies.broken(outcome), []
    grouped = {at for group in table.one_hot for at in group.columns}
    for at, column in enumerate(table.columns):
        before, after = outcome.records.cells[broken, at], outcome.examples[broken, at]
        moved = changed(before, after)
        usual, count = "", int(moved.sum())
        if count and column.categories is not None:
            usual = f"to {spelt(column, int(np.bincount(after[moved].astype(int)).argmax())).strip()}"
        elif count:
            move = np.quantile((after - before)[moved], 0.5, method="lower")
            usual = f"{move:+,.0f}" if abs(move) >= 100 else f"{move:+.3g}"
        choice = "one-hot" if at in grouped else "category" if column.categories is not None else ""
        limits = limits_of(column, ranged=not choice)
        uses.append(
            ColumnUse(
                title(column),
                count,
                count / max(1, len(before)),
                usual,
                choice or f"{column.unit:,.6g}",
                limits,
                column.rule != "fixed",
            )
        )
    return sorted(uses, key=lambda each: (-each.examples, not each.movable))


def limits_of(column: Column, ranged: bool) -> str:
    if column.rule == "fixed" or not ranged:
        return RULES[column.rule] or "any"
    low, high = (
        f"{end:,.10g}" if end is not None else far for end, far in ((column.low, "-∞"), (column.high, "∞"))
    )
    most = "" if column.most is None else f"by at most {column.most:,.10g}"
    return ", ".join(filter(None, [f"{low} to {high}", "whole" * column.whole, RULES[column.rule], most]))
