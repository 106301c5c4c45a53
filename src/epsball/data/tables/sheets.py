"""A CSV file, as people save it, as a grid of text and then as typed columns."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from epsball.core.errors import InputError
from epsball.core.table import FORMULA, NUMBER
from epsball.data.stored import MOST_AT_ONCE, MOST_EXPANSION
from epsball.models.wording import cause, some

# What pandas reads as missing, and the question mark of the UCI tables. Compared in lower case.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none"})
DECIMAL_COMMA = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"
THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
DRESSED = r"""[-+−(='"\s$€£¥]*\d[\d\s\xa0\u202f,.'’]*[-\s\xa0$€£¥%)"]*"""  # 1,234.5 or $12 or 40%


def read_lines(path: Path) -> str:
    most = min(MOST_AT_ONCE, max(2**24, MOST_EXPANSION * path.stat().st_size))
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({cause(error)}). Copy or save it again.") from error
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
        rows = dict((reader.line_num, row) for row in reader if any(map(str.strip, row)))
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
        if any(map(str.strip, row[width:])) or (
            len(row) < width and (len(row) < width - 1 or filled == width)
        ):
            raise InputError(
                f"Line {line} of {path} has {len(row)} cells, and most lines have {width}. Mend or delete it."
            )
        row[:] = [*row, ""][:width]
    grid = pd.DataFrame(list(rows.values()), list(rows), dtype="str").apply(lambda cells: cells.str.strip())
    grid = grid.apply(lambda cells: cells.mask(cells.str.fullmatch("'" + FORMULA), cells.str[1:]))
    return with_header(grid.loc[:, (grid != "").any()], path)


def with_header(grid: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, bool]:
    first, rest = grid.iloc[0], grid.iloc[1:200]
    numeric = rest.apply(lambda cells: cells.str.fullmatch(f"{NUMBER}|{DECIMAL_COMMA}").mean() > 0.5)
    like_rest = first.str.fullmatch(f"{NUMBER}|{DECIMAL_COMMA}") | first.str.lower().isin(MISSING)
    named = first[like_rest & (first != "")].tolist()
    counting = len(named) > 2 and named == [str(at) for at in range(len(named))]  # pandas' default names
    if len(rest) and numeric.any() and like_rest[numeric].all() and not counting:
        return grid.set_axis(range(grid.shape[1]), axis=1), False
    names = [name or f"Unnamed: {at}" for at, name in enumerate(first)]
    if len(grid) == 1:
        raise InputError(f"{path} has a header and no rows. Give a row for each input.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The header of {path} names {some(twice)} more than once. Give each its own name.")
    return grid.iloc[1:].set_axis(names, axis=1), True


def with_points(grid: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Decimal commas as points, where the file as a whole shows that they do not mark thousands."""
    commas = grid.apply(lambda cells: cells.str.fullmatch(DECIMAL_COMMA))
    names = [name for name in grid if commas[name].any()]
    if all(grid[name][commas[name]].str.fullmatch(THOUSANDS).all() for name in names):
        return grid
    for name in grid:
        if (dotted := grid[name].str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}")).any():
            line = dotted.idxmax()
            raise InputError(
                f"{path} has decimal commas, so {grid[name][line]!r} on line {line} could be a fraction or "
                "thousands. Save it with one decimal mark, and no separator of thousands."
            )
    return grid.mask(commas, grid.apply(lambda cells: cells.str.replace(",", ".")))


def typed(grid: pd.DataFrame, text: Collection[Any], path: Path) -> pd.DataFrame:
    """Numbers, truth values and text. Only the columns in `text` may mix numbers with words."""
    columns = {}
    for name, cells in grid.items():
        lower = cells.str.lower()
        present = cells[~lower.isin(MISSING)]
        numbers = present.str.fullmatch(NUMBER)
        if numbers.all():
            whole = len(present) == len(cells) and present.str.fullmatch(r"[+-]?\d{1,18}").all()
            columns[name] = present.str.removeprefix("+").astype("int64" if whole else "float64")
        elif lower.isin(["true", "false"]).all():
            columns[name] = lower == "true"
        elif name not in text and (numbers | present.str.fullmatch(DRESSED)).mean() > 0.8:
            line = numbers.idxmin()
            raise InputError(
                f"The column {name!r} of {path} looks like numbers, but line {line} "
                f"has {cells[line]!r}. Write "
                "plain numbers such as 1234.5, or list the column under `categories` or "
                "`ignore` in --constraints."
            )
        else:
            columns[name] = present
    return pd.DataFrame(columns, index=grid.index)
