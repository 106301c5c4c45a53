"""A table's own files in a result: examples.csv, changes.csv, and the original rows for `load`."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from epsball.core.result import Outcome
from epsball.core.table import Records, Table, changed
from epsball.report.folder import CHANGES, RECORDS
from epsball.report.records import changed_cells, spelt
from epsball.report.sheet import as_text, csv_bytes


def texts(records: Records) -> list[list[str]]:
    """The original rows as a file spells them."""
    if records.text is not None:
        return records.text.to_numpy(object).tolist()
    return records.frame.astype(str).astype(object).where(records.frame.notna(), "").to_numpy().tolist()


def record_sheets(outcome: Outcome) -> dict[str, bytes]:
    """In examples.csv, a cell that did not change is spelt as it was."""
    if (records := outcome.records) is None:
        return {}
    table, rows = records.table, texts(records)
    places = [table.names.index(each.name) for each in table.columns]
    moved = changed(records.cells, outcome.examples)
    for at, place in zip(*moved.nonzero(), strict=True):
        column, cell = table.columns[place], outcome.examples[at, place]
        # A float32 needs all its digits, for a reader that takes it as float64.
        rows[at][places[place]] = (
            repr(float(cell)) if column.dtype.lower() == "float32" else spelt(column, cell)
        )
    changes = [
        [at, outcome.samples.row[at], cell.column, cell.before, cell.after]
        for at in np.flatnonzero(moved.any(1)).tolist()
        for cell in changed_cells(outcome, at)
    ]
    sheets: dict[str, list[Any]] = {
        RECORDS: [table.names] * table.header + rows,
        CHANGES: [["index", "row", "column", "before", "after"], *changes],
    }
    return {
        name: csv_bytes([as_text(str(cell)) for cell in row] for row in sheet)
        for name, sheet in sheets.items()
    }


def packed(records: Records) -> dict[str, np.ndarray]:
    rest = {
        "text": texts(records),
        "types": list(map(str, records.frame.dtypes)),
        "array": records.from_array,
    }
    return {"cells": records.cells, "records": np.frombuffer(json.dumps(rest).encode(), np.uint8)}


def unpacked(arrays: dict[str, np.ndarray], described: dict[str, Any]) -> Records:
    import pandas as pd

    table, cells, rest = Table.from_json(described), arrays["cells"], json.loads(arrays["records"].tobytes())
    text = pd.DataFrame(rest["text"], columns=table.names)
    frame, read = text.copy(), table.frame(cells)
    for name, kind in zip(table.names, rest["types"], strict=True):
        if name in read:
            frame[name] = read[name]
        elif kind.startswith(("int", "uint", "float")):
            with suppress(ValueError):  # one that marks missing cells in its own way stays text
                frame[name] = pd.to_numeric(text[name]).astype(kind)
    return Records(table, cells, frame, text, rest["array"])
