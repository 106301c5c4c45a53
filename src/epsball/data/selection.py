"""Which rows to read: `rows`, `only` and `limit`."""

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
from epsball.core.model import Card
from epsball.data.labels import rows_of_class
from epsball.models.text import bare, entries, read_text, whole
from epsball.models.wording import some

SLICE = re.compile(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*(?::\s*(-?\d+)?\s*)?")
NUMBERS = re.compile(r"\s*\d+(\s*[,;\s]\s*\d+)*[\s,]*")
FORMS = "Give a slice such as :1000, numbers such as 3,7,9, or a file with a row number or file name a line."


class Selection:
    def __init__(self, limit: int | None, rows: Any, seed: int, only: Any = None) -> None:
        if limit is not None and (not isinstance(limit, Integral) or limit < 1):
            raise InputError(f"--limit must be a whole number of inputs, 1 or more, not {limit!r}.")
        self.limit = limit
        self.rows = None if rows is None else _parse(rows)
        self.seed, self.only = seed, only
        self.number: int | None = None  # of the class `only`, once rows have been picked

    @property
    def everything(self) -> bool:
        return self.rows is None and self.limit is None and self.only is None

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed % 2**64)

    def pick(
        self,
        size: int,
        labels: Tensor | None = None,
        card: Card | None = None,
        files: Sequence[str] | None = None,
    ) -> np.ndarray:
        """The chosen rows' numbers, of data with `size` rows. `labels` and `card` are needed for `only`."""
        chosen = self.among(size, files)
        if self.only is not None:
            assert card is not None
            self.number, chosen = rows_of_class(self.only, labels, card, chosen)
        if self.limit is None or self.limit >= len(chosen):
            return chosen
        return chosen[np.sort(self.generator().choice(len(chosen), self.limit, replace=False))]

    def among(self, size: int, files: Sequence[str] | None = None) -> np.ndarray:
        """What `rows` leaves to pick from."""
        if size == 0:
            raise InputError("The data has no rows. Give at least one input.")
        if isinstance(self.rows, slice):
            chosen = np.arange(*self.rows.indices(size))
        else:
            chosen = np.arange(size) if self.rows is None else self.listed(size, files)
        if len(chosen) == 0:
            raise InputError(f"--rows picks none of the {size:,} rows. {FORMS}")
        return chosen

    def listed(self, size: int | None, files: Sequence[str] | None = None) -> np.ndarray:
        """The rows that were listed one by one, each once."""
        assert isinstance(self.rows, list)
        if self.rows and all(isinstance(entry, bool) for entry in self.rows):
            if size is not None and len(self.rows) != size:
                raise InputError(
                    f"The mask in rows has {len(self.rows):,} entries. Give one per row: {size:,}."
                )
            return np.flatnonzero(self.rows)
        index = _index(files) if files and any(isinstance(entry, str) for entry in self.rows) else {}
        numbers = [
            entry if isinstance(entry, int) else _row_of(entry, files or (), index) for entry in self.rows
        ]
        if outside := [n for n in numbers if not (0 <= n < 2**62 if size is None else -size <= n < size)]:
            span = "from 0" if size is None else f"from 0 to {size - 1}"
            raise InputError(f"--rows asks for {some(outside)}, but the rows count {span}. Correct the list.")
        return np.array(list(dict.fromkeys(n % size if size else n for n in numbers)), dtype=np.int64)


def _parse(rows: Any) -> slice | list[int | str]:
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


def _index(files: Sequence[str]) -> dict[str, list[int]]:
    """Rows by each way of naming their file: its whole path first, then its tails, with or without suffix."""
    index = defaultdict(list)
    for row, file in enumerate(files):
        tails = _tails(file)
        for name in {*tails, *(os.path.splitext(tail)[0] for tail in tails)}:
            index[name].append(row)
    return index | {_tails(file)[0]: [row] for row, file in enumerate(files)}


def _row_of(name: str, files: Sequence[str], index: dict[str, list[int]]) -> int:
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
