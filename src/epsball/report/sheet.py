"""samples.csv: a row for each input."""

import csv
import io
import re
from collections.abc import Iterable

import numpy as np

from epsball.core.result import Outcome
from epsball.core.table import FORMULA
from epsball.report.folder import PICTURES
from epsball.report.pictures import picture_names


def as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if re.fullmatch(FORMULA, cell) else cell


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def samples_csv(outcome: Outcome) -> bytes:
    each, pictures = outcome.samples, picture_names(outcome)

    def classes(name: str) -> dict[str, list]:
        numbers = getattr(each, name).tolist()
        names = {f"{name}_name": [as_text(outcome.class_name(n)) for n in numbers]}
        return {name: numbers, **(names if outcome.card.classes else {})}

    def decimals(values: np.ndarray) -> list[str]:
        return ["" if np.isnan(value) else str(value) for value in values]

    columns = {
        "index": list(range(outcome.inputs)),
        "row": each.row.tolist(),
        **({"file": [as_text(name) for name in outcome.files]} if outcome.files else {}),
        **classes("label"),
        **(classes("target") if outcome.setup.targeted else {}),
        **classes("clean_prediction"),
        **classes("prediction"),
        "fooled": each.fooled.astype(int).tolist(),
        "distance": decimals(each.distance),
        "queries": each.queries.tolist(),
        "found_at": ["" if spent < 0 else spent for spent in each.found_at.tolist()],
        "clean_probability": decimals(each.clean_top_probability[:, 0]),
        "probability": decimals(each.top_probability[:, 0]),
        "example": [f"{PICTURES}/{pictures[at]}" if at in pictures else "" for at in range(outcome.inputs)],
    }
    return csv_bytes([columns, *zip(*columns.values(), strict=True)])
