"""What the examples did to a table: each changed cell, and how much each column was used."""

from dataclasses import dataclass

import numpy as np

from epsball.core.result import Outcome
from epsball.core.table import Column, Table, changed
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


def spelt(column: Column, cells: np.ndarray) -> list[str]:
    """With as few digits as give the same numbers back."""
    if column.categories is not None:
        return [str(column.categories[int(cell)]) for cell in cells.tolist()]
    if column.dtype.startswith("bool"):
        return [str(bool(cell)) for cell in cells.tolist()]
    numbers = cells.astype(np.float32) if column.dtype.lower() == "float32" else cells
    return [np.format_float_positional(each, trim="-") for each in numbers]


def title(column: Column) -> str:
    return column.name if isinstance(column.name, str) else f"column {column.name}"


def changed_places(table: Table, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each changed cell. Within a row, the largest change comes first."""
    rows, places = changed(before, after).nonzero()
    sizes = np.abs(after - before) / [each.unit for each in table.columns]
    sizes[:, [each.categories is not None for each in table.columns]] = 1
    order = np.lexsort((-sizes[rows, places], rows))
    return rows[order], places[order]


def changed_cells(outcome: Outcome, at: int) -> list[Cell]:
    assert outcome.records is not None
    table, both = outcome.records.table, np.stack([outcome.records.cells[at], outcome.examples[at]])
    return [
        Cell(title(table.columns[place]), *spelt(table.columns[place], both[:, place]))
        for place in changed_places(table, both[:1], both[1:])[1]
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
            usual = f"to {str(column.categories[np.bincount(after[moved].astype(int)).argmax()]).strip()}"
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
