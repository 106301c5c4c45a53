"""A CSV file, as people save it, as a grid of text."""

import csv
import gzip
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from epsball.core.errors import InputError
from epsball.core.table import FORMULA, NUMBER
from epsball.data.stored import MOST_AT_ONCE, MOST_EXPANSION, reading
from epsball.data.tables.spelling import DECIMAL_COMMA, MISSING
from epsball.models.wording import cause, some

NUMERIC = re.compile(rf"{NUMBER}|{DECIMAL_COMMA.pattern}|#[A-Z/0]+[!?]")  # or a formula's error: #DIV/0!
ESCAPED = re.compile("'" + FORMULA)
LABEL_NAMES = ("label", "class", "target")


def read_lines(path: Path) -> str:
    most = min(MOST_AT_ONCE, max(2**24, MOST_EXPANSION * path.stat().st_size))
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
        try:
            text = file.read(most + 1)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it again as CSV in UTF-8.") from None
    if len(text) > most:
        raise InputError(f"{path} holds over {most / 2**20:,.0f} MiB of text. Save a sample, or use Parquet.")
    return text


def separator(text: str) -> str:
    """The one that cuts most of the first lines into the same number of cells."""

    def merit(mark: str) -> tuple[int, bool, int]:
        lines = islice((line for line in io.StringIO(text[: 2**20]) if line.strip(",;\t| \n")), 60)
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=mark, skipinitialspace=True))
        del widths[1]
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return count, mark != ",", width  # commas beside another mark are decimal commas

    return max(",;\t|", key=merit)


def read_grid(path: Path) -> tuple[pd.DataFrame, bool]:
    """Text cells, indexed by line number, and whether a header named the columns."""
    text = read_lines(path)
    try:
        reader = csv.reader(io.StringIO(text), delimiter=separator(text), skipinitialspace=True)
        stripped = (tuple(map(str.strip, row)) for row in reader)  # lists would busy the garbage collector
        rows = dict((reader.line_num, row) for row in stripped if any(row))
    except csv.Error as error:
        raise InputError(f"Cannot read {path} ({cause(error)}). Look for an unclosed quote.") from error
    if not rows:
        raise InputError(f"{path} is empty. Give a table with a row for each input.")
    filled = Counter(sum(map(bool, row)) for row in islice(rows.values(), 60)).most_common(1)[0][0]
    for line, row in list(islice(rows.items(), 20)):  # a title, or notes, above the table
        if 2 * sum(map(bool, row)) > filled and not row[0].startswith("# "):
            break
        del rows[line]
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    for line, row in rows.items():
        if len(row) == width:
            continue
        if any(row[width:]) or (len(row) < width and (len(row) < width - 1 or filled == width)):
            raise InputError(
                f"Line {line} of {path} has {len(row)} cells, and most lines have {width}. Mend or delete it."
            )
        rows[line] = (*row, "")[:width]
    cells = np.array(list(rows.values()), object)
    if "'" in text:
        cells.flat[:] = [
            cell[1:] if cell[:1] == "'" and ESCAPED.fullmatch(cell) else cell for cell in cells.flat
        ]
    header, used = has_header(cells), np.flatnonzero([any(column) for column in cells.T])
    # Without a header a column's place is its name, so an empty one between others must stay.
    cells, lines = cells[:, used] if header else cells[:, used[0] : used[-1] + 1], np.array(list(rows))
    if not header:
        return pd.DataFrame(cells, lines, dtype=object), False
    names = [name or f"Unnamed: {at}" for at, name in enumerate(cells[0])]
    if len(cells) == 1:
        raise InputError(f"{path} has a header and no rows. Give a row for each input.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The header of {path} names {some(twice)} more than once. Give each its own name.")
    return pd.DataFrame(cells[1:], lines[1:], names, object), True


def has_header(cells: np.ndarray) -> bool:
    """It has none if its first row has numbers wherever the others do."""
    first, columns = cells[0], cells[1:200].T

    def numeric(at: int) -> bool:
        return 2 * sum(1 for _ in filter(NUMERIC.fullmatch, columns[at])) > len(columns[at])

    words = {at for at, cell in enumerate(first) if not (NUMERIC.fullmatch(cell) or cell.lower() in MISSING)}
    numbers = [cell for at, cell in enumerate(first) if cell and at not in words]
    counting = len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))  # pandas' default names
    # Wavelengths or years can name the columns, and then only the label's name shows the header.
    labelled = any(first[at].lower() in LABEL_NAMES and first[at] not in cells[1:, at] for at in words)
    # A word above numbers is a heading, unless the row's other cells show it to be a slip in a record.
    record = numbers and any(first[at] in columns[at] for at in words if not numeric(at))
    headed = any(map(numeric, words)) and not record
    return counting or labelled or headed or not any(map(numeric, range(len(first))))
