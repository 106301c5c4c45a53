"""CSV files."""

import csv
import io
import re
from collections.abc import Iterable

from epsball.core.table import FORMULA

is_formula = re.compile(FORMULA).fullmatch


def as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if is_formula(cell) else cell


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def columns_csv(columns: dict[str, list]) -> bytes:
    return csv_bytes([columns, *zip(*columns.values(), strict=True)])
