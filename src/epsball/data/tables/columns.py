"""Learning what each column holds, from the whole table and the constraints."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from epsball.core.errors import InputError
from epsball.core.result import Finding
from epsball.core.table import Column, Table
from epsball.data.tables.constraints import Constraints
from epsball.data.tables.spelling import are_dates
from epsball.models.text import class_text
from epsball.models.wording import some

MOST_CATEGORIES = 1000  # beyond this a column is an id or free text, and is held fixed
FEWEST_ROWS = 30
TRIMMED = 0.01  # of the values at each end, and at least one


def plain_name(name: Any) -> str | int:
    return int(name) if isinstance(name, Integral) else str(name)


def describe(values: pd.Series, rules: Constraints, known: list[Any] | None) -> tuple[Column, np.ndarray]:
    """The column and its cells. `known` are the categories that the model was fitted on, if it has any."""
    name = plain_name(values.name)
    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.CategoricalDtype):
        values = plain_values(values)
    if known is not None or values.name in rules.lists["categories"] or values.dtype.kind not in "biuf":
        return as_categories(name, values, rules, known or [])
    cells = values.to_numpy(float, na_value=np.nan)
    if np.isinf(cells).any():
        raise InputError(f"The column {name!r} holds an infinity. Replace it, or leave the cell empty.")
    present = cells[~np.isnan(cells)]
    if not len(present):
        return Column(name, str(values.dtype), "fixed"), cells
    loose = values.name in rules.lists["continuous"]
    whole = bool((present == present.round()).all()) and not loose
    low, high = rules.values["bounds"].get(values.name, (float(present.min()), float(present.max())))
    if values.dtype.kind in "biu" and not loose:  # never more than the type can hold
        kind = np.dtype(getattr(values.dtype, "numpy_dtype", values.dtype))
        floor, ceiling = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
        low, high = (
            max(floor, -np.inf if low is None else low),
            min(ceiling, np.inf if high is None else high),
        )
        low, high = (None if abs(end) > 2**62 else float(end) for end in (low, high))
    unit = rules.values["units"].get(values.name) or typical_range(present)
    unit = unit or (high - low if low is not None and high is not None else 0) or abs(present[0]) or 1.0
    dtype = "float64" if loose and values.dtype.kind != "f" else str(values.dtype)
    most = rules.values["max_change"].get(values.name)
    rule = rules.rule(values.name)
    middle = float(np.median(present))
    return Column(
        name, dtype, rule, whole=whole, middle=middle, unit=float(unit), low=low, high=high, most=most
    ), cells


def plain_values(values: pd.Series) -> pd.Series:
    """Python's objects as numbers where they are, as a database's decimals are."""
    held = pd.api.types.infer_dtype(values)
    if held == "decimal":
        return values.astype(float)
    if held != "string" and any(map(pd.api.types.is_list_like, values)):
        raise InputError(
            f"The column {values.name!r} holds lists. Give each value a column of its own, or list it under "
            "`ignore` in --constraints."
        )
    return values.infer_objects()


def remarks(table: Table, rows: int) -> Iterator[Finding]:
    """Where what was learned from the data holds the attacker back, and so could flatter the model."""
    if many := [each.name for each in table.columns if len(each.categories or ()) > MOST_CATEGORIES]:
        text = (
            f"These columns have over {MOST_CATEGORIES:,} different values, and were "
            f"held fixed: {some(many)}."
        )
        yield Finding("many-categories", text, warning=True)
    free = [each for each in table.columns if each.rule != "fixed"]
    mend = "Give more rows and pick among them with --rows, or set `bounds` and `units` in --constraints."
    if rows < FEWEST_ROWS:
        text = f"The columns' ranges were learned from {rows} rows only, and may be too narrow. {mend}"
        yield Finding("few-rows", text, warning=True)
    elif flat := [each.name for each in free if each.low is not None and each.low == each.high]:
        text = f"These columns hold one value only, and so were not changed: {some(flat)}."
        yield Finding("constant-columns", f"{text} To let them move, set their `bounds` in --constraints.")


def strangers(frame: pd.DataFrame, known: dict[Any, list[Any] | None]) -> Iterator[Finding]:
    """An encoder may pass over a category that it does not know, and a misspelt one looks like any other."""
    found = [
        f"{value!r} in {name}"
        for name, kinds in known.items()
        if kinds
        for value in frame[name][~frame[name].isin(kinds)].dropna().unique().tolist()
    ]
    if found:
        text = f"The model was not trained on these categories, so check their spelling: {some(found)}."
        yield Finding("unknown-categories", text)


def typical_range(values: np.ndarray) -> float:
    """Without the ends or, where nearly all values are one and the same, the usual step away from it."""
    ordered = np.sort(values)
    cut = max(1, int(TRIMMED * len(ordered))) if len(ordered) > 4 else 0
    if spread := ordered[-1 - cut] - ordered[cut]:
        return float(spread)
    steps = np.abs(ordered - ordered[cut])
    return float(np.quantile(steps[steps > 0], 0.5, method="lower")) if steps.any() else 0.0


def as_categories(
    name: Any, values: pd.Series, rules: Constraints, known: list[Any]
) -> tuple[Column, np.ndarray]:
    rule, dtype = rules.rule(values.name), str(values.dtype)
    if rule in ("rising", "falling") and not getattr(values.dtype, "ordered", False):
        raise InputError(
            f"The column {name!r} holds categories, which have no order. Take it out of `{rule}`."
        )
    if values.dtype.kind in "mM":
        values, rule = values.astype(str).where(values.notna()), "fixed"
    if isinstance(values.dtype, pd.CategoricalDtype):  # its own order may be the model's encoding
        kinds = values.cat.categories.tolist()
    else:
        kinds = values.dropna().unique().tolist()
        seen = set(map(class_text, kinds))
        kinds += [each for each in known if pd.notna(each) and class_text(each) not in seen | {"", "?"}]
        kinds.sort(key=lambda each: (isinstance(each, str), each))
    # In a frame "None" may well be a category, since whoever made it has dealt with missing cells.
    marks = [each for each in kinds if isinstance(each, str) and each.strip() in ("", "?")]
    blank = marks[0] if marks and dtype != "category" and not values.isna().any() else None
    kinds = [each for each in kinds if each != blank]
    cells = positions(values, kinds)
    dates = not known and values.name not in rules.lists["categories"] and are_dates(kinds)
    rule = "fixed" if dates or len(kinds) > MOST_CATEGORIES else rule
    return Column(name, dtype, rule, kinds, blank, getattr(values.dtype, "ordered", False)), cells


def positions(values: pd.Series, kinds: list[Any]) -> np.ndarray:
    found = pd.Index(kinds, dtype=object).get_indexer(values.astype(object))
    return np.where(found < 0, np.nan, found)
