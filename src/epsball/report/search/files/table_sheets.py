"""A table's own files in a result: examples.csv and changes.csv."""

from itertools import chain

import numpy as np

from epsball.core.result import Outcome
from epsball.core.table import changed
from epsball.report.parts.folder import CHANGES, RECORDS
from epsball.report.parts.sheets import as_text, csv_bytes
from epsball.report.search.columns import changed_places, spelt, title
from epsball.report.search.files.table_arrays import texts


def record_sheets(outcome: Outcome) -> dict[str, bytes]:
    """In examples.csv, a cell that did not change is spelt as it was."""
    if (records := outcome.records) is None:
        return {}
    table, moved, sheet = records.table, changed(records.cells, outcome.examples), texts(records)
    places = {name: place for place, name in enumerate(table.names)}
    before, after = np.empty((2, *moved.shape), object)
    for at, column in enumerate(table.columns):
        rows = moved[:, at]
        for spellings, cells in ((before, records.cells), (after, outcome.examples)):
            words = spelt(column, cells[rows, at])
            spellings[rows, at] = words if column.categories is None else list(map(as_text, words))
        # A float32 needs all its digits, for a reader that takes it as float64.
        exact = column.dtype.lower() == "float32"
        sheet[rows, places[column.name]] = (
            list(map(repr, outcome.examples[rows, at].tolist())) if exact else words
        )
    index, place = changed_places(table, records.cells, outcome.examples)
    titles = np.array([as_text(title(each)) for each in table.columns], object)
    changes = index, outcome.samples.row[index], titles[place], before[index, place], after[index, place]
    return {
        RECORDS: csv_bytes(map(as_text, map(str, row)) for row in chain([table.names] * table.header, sheet)),
        CHANGES: csv_bytes(
            chain(
                [["index", "row", "column", "before", "after"]],
                zip(*(each.tolist() for each in changes), strict=True),
            )
        ),
    }
