"""A table's own files in a result: examples.csv and changes.csv."""

from typing import Any

import numpy as np

from epsball.core.result import Outcome
from epsball.core.table import changed
from epsball.report.parts.folder import CHANGES, RECORDS
from epsball.report.parts.sheets import as_text, csv_bytes
from epsball.report.search.columns import changed_cells, spelt
from epsball.report.search.files.table_arrays import texts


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
