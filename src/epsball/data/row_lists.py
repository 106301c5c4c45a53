"""Rows as the user names them: a slice, numbers or file names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from torch import Tensor

from epsball.core.errors import InputError
from epsball.models.text import bare, entries, read_text, whole

SLICE = re.compile(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*(?::\s*(-?\d+)?\s*)?")
NUMBERS = re.compile(r"\s*\d+(\s*[,;\s]\s*\d+)*[\s,]*")
FORMS = "Give a slice such as :1000, numbers such as 3,7,9, or a file with a row number or file name a line."


def parse_rows(rows: Any) -> slice | list[int | str]:
    if isinstance(rows, str) and (match := SLICE.fullmatch(rows)):
        rows = slice(*(None if part is None else int(part) for part in match.groups()))
    if isinstance(rows, slice):
        ends = (rows.start, rows.stop, rows.step)
        if rows.step == 0 or not all(end is None or isinstance(end, Integral) for end in ends):
            raise InputError(f"--rows needs whole numbers and a step other than 0. {FORMS}")
        return rows
    if isinstance(rows, str | os.PathLike):
        lines = [os.fspath(rows)]
        if lines[0].isdecimal() and not os.path.exists(rows):
            raise _lone_number(rows)
        if os.path.exists(lines[0]):
            lines = list(entries(read_text(Path(rows))).values())
        elif not NUMBERS.fullmatch(lines[0]):
            raise InputError(f"--rows {lines[0]} is not a slice, and there is no such file. {FORMS}")
        # Numbers share a line only where there is one line: a table's columns must not pass for rows.
        shared = len(lines) == 1 and NUMBERS.fullmatch(lines[0]) and not re.search(r",0\d", lines[0])
        rows = re.findall(r"\d+", lines[0]) if shared else lines
    if isinstance(rows, Tensor | np.ndarray):
        rows = rows.reshape(-1).tolist()
    if not hasattr(rows, "__iter__"):
        raise _lone_number(rows)
    return [_entry(entry) for entry in (sorted(rows) if isinstance(rows, set) else rows)]


def _lone_number(rows: Any) -> InputError:
    return InputError(
        f"--rows {rows} could be a count or a row. Write ':{rows}' for a count, '{rows},' for a row."
    )


def _entry(entry: Any) -> int | str:
    """A row number, or else a file name."""
    if isinstance(entry, bool | np.bool_):
        return bool(entry)
    if isinstance(entry, int):
        return entry
    text = bare(str(entry.item() if isinstance(entry, Tensor) else entry))
    return text if (number := whole(text)) is None else number


def _tails(path: str) -> list[str]:
    parts = PurePosixPath(unicodedata.normalize("NFC", path)).parts  # macOS stores accents apart
    return ["/".join(parts[start:]) for start in range(len(parts))]


def file_index(files: Sequence[str]) -> dict[str, list[int]]:
    """Rows by each way of naming their file: its whole path first, then its tails, with or without suffix."""
    index = defaultdict(list)
    for row, file in enumerate(files):
        tails = _tails(file)
        for name in {*tails, *(os.path.splitext(tail)[0] for tail in tails)}:
            index[name].append(row)
    return index | {_tails(file)[0]: [row] for row, file in enumerate(files)}


def row_of(name: str, files: Sequence[str], index: dict[str, list[int]]) -> int:
    if not files:
        raise InputError(f"--rows lists {name!r}, which is not a row number; the data has no files. {FORMS}")
    # The list may give paths from further up than the data's folder, but cat/1.png is not dog/1.png.
    tails = _tails(name.replace("\\", "/"))
    tail = next((tail for tail in tails if tail in index), "")
    found = [
        row for row in index.get(tail, ()) if tail == tails[0] or files[row].count("/") == tail.count("/")
    ]
    if not found:
        raise InputError(f"--rows lists {name!r}, which is not among the data's files. Correct or delete it.")
    if len(found) > 1:
        raise InputError(f"--rows lists {name!r}, which fits {len(found)} files. Put its folder before it.")
    return found[0]
