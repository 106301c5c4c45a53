"""What the text of a file's cells stands for: numbers, truth values, dates, or nothing.

The work is done on NumPy columns of Python strings. Each of pandas' string methods costs a fixed time for a
column, which adds up to seconds on a wide table.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from epsball.core.errors import InputError
from epsball.core.table import NUMBER

# What pandas reads as missing, and the question mark of the UCI tables. Compared in lower case.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none"})
DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
COMMA_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
POINT_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
PLAIN = re.compile(NUMBER)
DRESSED = re.compile(  # 1,234.5 or $12 or 40%
    rf"""{NUMBER}|[-+−(='"\s$€£¥]*\d[\d\s,.'’]*[-\s$€£¥%)"]*"""
)
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{MONTH}[- ]\d\d(?:\d\d)?|{MONTH} \d\d?, \d{{4}})(?:[T ]\d\d?:\d\d.*)?"
)


def are_dates(values: Collection[Any]) -> bool:
    return len(values) > 0 and all(isinstance(each, str) and DATE.fullmatch(each) for each in values)


def read_values(
    grid: pd.DataFrame, path: Path, known: dict[Any, list[Any] | None], words: Collection[Any] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The grid's values, and its text as it is to be written again.

    `known` has the columns that the model reads, with the categories that it was fitted on. Only those with
    categories, those in `words` and those that it does not read may mix numbers with words.
    """
    cells, columns = grid.to_numpy(object, copy=True).T, {}
    texts = ["".join(column) for column in cells]  # to see quickly which characters a column has
    _with_points(cells, texts, grid.index, path)
    for name, column, text in zip(grid, cells, texts, strict=True):
        spelt = _as_trained(column, known.get(name) or [])
        if not spelt and (values := _numbers(column, text)) is not None:
            columns[name] = values
            continue
        present = np.array([cell in spelt or cell.lower() not in MISSING for cell in column])
        if spelt:
            column[:] = [spelt.get(cell, cell) for cell in column]
        elif name in known and not known[name] and name not in words:
            _refuse_near_numbers(column[present], grid.index[present], f"The column {name!r} of {path}")
        columns[name] = pd.Series(column, grid.index, "str").where(present)
    return pd.DataFrame(columns, grid.index), pd.DataFrame(cells.T, grid.index, grid.columns, object)


def _as_trained(column: np.ndarray, categories: list[Any]) -> dict[str, str]:
    """The model's spelling of cells. It may differ in outer spaces, or in how letters are encoded."""
    exact = {each.strip(): each for each in categories if isinstance(each, str)}
    alike = {unicodedata.normalize("NFKC", key): each for key, each in exact.items()}
    others = {cell: unicodedata.normalize("NFKC", cell) for cell in (set(column) if exact else ())}
    return {cell: alike[key] for cell, key in others.items() if key in alike} | exact


def _with_points(columns: np.ndarray, texts: list[str], lines: pd.Index, path: Path) -> None:
    """Turn decimal commas into points, where the file as a whole shows that they do not mark thousands."""
    marked, dotted = ([columns[at] for at, text in enumerate(texts) if mark in text] for mark in ",.")
    commas = {cell for column in marked for cell in column if DECIMAL_COMMA.fullmatch(cell)}
    if all(map(COMMA_THOUSANDS.fullmatch, commas)):
        return
    for column in dotted:
        for line, cell in zip(lines, column, strict=True):
            if POINT_THOUSANDS.fullmatch(cell):
                raise InputError(
                    f"{path} has decimal commas, so {cell!r} on line {line} could be a fraction or "
                    "thousands. Save it with one decimal mark, and no separator of thousands."
                )
    for column in marked:
        column[:] = [cell.replace(",", ".") if cell in commas else cell for cell in column]


def _numbers(column: np.ndarray, text: str) -> np.ndarray | None:
    """The column as numbers or truth values, if that is what it holds."""
    if "_" in text:  # Python reads 1_2 as 12
        return None
    with suppress(ValueError):
        values = column.astype(float)
        whole = re.fullmatch(r"[-+\d]*", text) and np.abs(values).max() < 1e18
        return column.astype(np.int64) if whole else values
    with suppress(ValueError):
        return np.array([np.nan if cell.lower() in MISSING else float(cell) for cell in column])
    if all(cell.lower() in ("true", "false") for cell in column):
        return np.array([cell.lower() == "true" for cell in column])
    return None


def _refuse_near_numbers(cells: np.ndarray, lines: pd.Index, column: str) -> None:
    counts = Counter(cells)
    near = sum(counts[cell] for cell in filter(DRESSED.fullmatch, counts))
    if near <= 0.8 * len(cells) or are_dates(counts):
        return
    line, cell = next(each for each in zip(lines, cells, strict=True) if not PLAIN.fullmatch(each[1]))
    raise InputError(
        f"{column} looks like numbers, but line {line} has {cell!r}. Write plain numbers such as 1234.5, or "
        "list the column under `categories` or `ignore` in --constraints."
    )
