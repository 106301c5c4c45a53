"""Small text files that people write by hand, and the spelling of values in them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from epsball.core.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def entries(text: str) -> dict[int, str]:
    """Each line's content by line number, without blank lines, `# comments` or enclosing quotes."""
    lines = {number: line.strip() for number, line in enumerate(text.splitlines(), 1)}
    kept = {number: bare(line) for number, line in lines.items() if line.split(" ")[0] != "#"}
    return {number: line for number, line in kept.items() if line}


def whole(entry: str) -> int | None:
    """The whole number that an entry spells, if it does."""
    # np.savetxt writes 7 as 7.000000000000000000e+00, whereas 7.000 may be seven thousand.
    spelt = re.fullmatch(r"[+-]?(\d+(\.0{1,2})?|\d(\.\d+)?[eE]\+\d\d)", entry)
    return int(float(entry)) if spelt and float(entry).is_integer() else None


def bare(entry: str) -> str:
    """An entry without the quotes and empty cells that a spreadsheet puts around it."""
    entry = entry.strip().strip(",;").strip()
    quoted = len(entry) > 1 and entry[0] in "\"'" and entry.find(entry[0], 1) == len(entry) - 1
    return entry[1:-1].strip() if quoted else entry


def class_text(value: Any) -> str:
    """One spelling for a class, whether it comes as 1, 1.0 or " 1"."""
    value = value.item() if isinstance(value, np.generic) else value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
