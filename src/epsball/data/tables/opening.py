"""A table as a `Source`: its label, the columns that the model reads, and the rows to attack."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.core.result import Finding
from epsball.core.source import Batch, Source
from epsball.core.table import Records, Table
from epsball.data.selection import Selection
from epsball.data.stored import reading
from epsball.data.tables import sheets
from epsball.data.tables.columns import describe, plain_name, positions, remarks, strangers
from epsball.data.tables.constraints import Constraints, read_constraints
from epsball.data.tables.one_hot import one_hot_groups
from epsball.data.tables.roles import label_column, model_columns, table_labels
from epsball.data.tables.spelling import read_values
from epsball.models.wording import need, some

DONORS = 4000  # rows of the whole table, for searches to start from
PARQUET = (".parquet", ".pq")


def open_table(
    x: Any,
    y: Any,
    card: Card,
    selection: Selection,
    model: Model | None,
    label: Any,
    constraints: Any,
) -> Source:
    given, findings = read_constraints(constraints), list[Finding]()
    frame, header = read(x)
    if label is None and isinstance(y, str):
        label, y = y, None
    label = None if label is None else label_column(label, list(frame))
    rules, text = Constraints(given, list(frame)), None
    names = model_columns(frame, header, label, rules, model, findings)
    fitted = getattr(model, "names", None) or range(len(names))
    known = {name: getattr(model, "categories", {}).get(own) for name, own in zip(names, fitted, strict=True)}
    if is_text(x):
        frame, text = read_values(frame, x, known, rules.lists["categories"])
        if label is not None and frame[label].dtype.kind not in "biuf":  # a class may well be called None
            frame[label] = text[label].astype("str").where(text[label] != "")
    if y is None and label is not None:
        y = frame[label]
        if y.isna().any():
            where = f"Row {y.isna().argmax()}" if text is None else f"Line {y.isna().idxmax()}"
            raise InputError(f"{where} has no label in the column {label!r}. Fill it in, or delete the row.")
    labels, classes = table_labels(y, len(frame), card, model, findings)

    chosen = selection.pick(len(frame), labels, replace(card, classes=classes or card.classes))

    described = [describe(frame[name], rules, known[name]) for name in names]
    columns, cells = [column for column, _ in described], np.stack([each for _, each in described], 1)
    places = {name: at for at, name in enumerate(names)}
    declared = [[places[name] for name in group if name in places] for group in rules.one_hot]
    every = list(map(plain_name, frame))
    table = Table(
        columns,
        one_hot_groups(columns, cells, declared),
        every,
        header,
        None if label is None else plain_name(label),
        given,
    )
    findings += [*remarks(table, len(frame)), *strangers(frame, known)]

    def batch(rows: np.ndarray) -> Batch:
        return Batch(torch.from_numpy(cells[rows]), None if labels is None else labels[rows], rows)

    def batches() -> Iterator[Batch]:
        yield batch(chosen)

    from_array = isinstance(x, np.ndarray | Tensor)
    records = Records(table, cells, frame if text is None else frame.reset_index(drop=True), text, from_array)
    name = str(x) if isinstance(x, Path) else "an array" if from_array else "a data frame"
    donors = batch(selection.generator().permutation(len(frame))[:DONORS])
    as_numpy = not isinstance(x, Tensor)
    return Source(
        name,
        batches,
        len(chosen),
        as_numpy,
        classes=classes,
        findings=findings,
        records=records,
        donors=donors,
    )


def cells_like(x: Any, source: Source, model: Model | None = None) -> Tensor:
    """Other rows as cells of the table of `source`. Those with a category that it lacks are left out."""
    assert source.records is not None
    x = Path(x).expanduser() if isinstance(x, str) else x
    table, (frame, header) = source.records.table, read(x)
    names = [each.name for each in table.columns]
    if not header and frame.shape[1] in (len(names), len(table.names)):
        frame = frame.set_axis(names if frame.shape[1] == len(names) else table.names, axis=1)
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"The other table lacks the columns {some(absent)}. Give both the same columns.")
    frame, known = frame[names], {each.name: each.categories for each in table.columns}
    if is_text(x):
        frame, _ = read_values(frame, x, known)
    cells, usable = np.empty(frame.shape), np.ones(len(frame), bool)
    for at, (column, (_, values)) in enumerate(zip(table.columns, frame.items(), strict=True)):
        if column.categories is None:
            cells[:, at] = values.to_numpy(float, na_value=np.nan)
        else:
            cells[:, at] = positions(values, column.categories)
            usable &= ~np.isnan(cells[:, at]) | (values.isna() | values.isin([column.blank])).to_numpy()
    return torch.from_numpy(cells[usable])


def is_text(x: Any) -> bool:
    return isinstance(x, Path) and x.suffix.lower() not in PARQUET


def read(x: Any) -> tuple[pd.DataFrame, bool]:
    """The table, and whether its columns have names. A CSV file's cells are still text."""
    if isinstance(x, np.ndarray | Tensor):
        if x.ndim != 2:
            raise InputError(
                "Constraints are for tables. To confine a change to a region of an image, use a mask."
            )
        return pd.DataFrame(x.detach().cpu().numpy() if isinstance(x, Tensor) else x), False
    if isinstance(x, Path):
        if x.suffix.lower() not in PARQUET:
            return sheets.read_grid(x)
        need("pyarrow", "tables")
        with reading(x):
            x = pd.read_parquet(x)
    frame = x if isinstance(x, pd.DataFrame) else x.to_pandas()
    if not frame.columns.is_unique or frame.columns.nlevels > 1:
        raise InputError("Give each column of the table one name of its own.")
    return frame, list(frame) != list(range(frame.shape[1]))
