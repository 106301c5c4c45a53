"""Class names as the user gives them: a list, comma-separated text or a file."""

import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from epsball.core.errors import InputError
from epsball.models.text import bare, entries, read_text
from epsball.models.wording import need, some

NUMBERED = re.compile(r"[\"']?(\d+)[\"']?\s*[\s,;:]\s*(.+)")
WORDNET = re.compile(r"(n\d{8})[\s,;:]+(.+)")
HEADING = re.compile(r"id|class(es)?|labels?|(class[ _]?)?names?", re.IGNORECASE)


class Names(NamedTuple):
    classes: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None


def imagenet(subset: str = "imagenet-1k") -> Names:
    known = need("timm", "hub").data.ImageNetInfo(subset)
    return Names(tuple(known.label_descriptions()), tuple(known.label_names()))


def read_classes(given: Any) -> Names:
    if isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.exists(given)):
        names = _from_file(Path(given))
    elif isinstance(given, str):
        names = _from_text(given)
    else:
        names = _from_values(given)
    if len(names.classes or ()) < 2 or not all(names.classes or ()):
        raise InputError(
            f"--classes needs two or more names, none of them empty, and got [{some(names.classes or ())}]. "
            "Give one name for each of the model's classes, in the model's order."
        )
    return names


def _from_text(text: str) -> Names:
    if text.lower() == "imagenet":
        return imagenet()
    if "," not in text:
        raise InputError(f"There is no classes file {text}. Give a file's path, or names such as cat,dog.")
    return Names(tuple(bare(name) for name in text.strip(" ,").split(",")))


def _from_file(path: Path) -> Names:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            return _from_values(json.loads(text))
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is not valid JSON: {error}. Give a list of names.") from None
    lines = list(entries(text).values())
    if len(lines) == 1 and "," in lines[0]:
        if all(HEADING.fullmatch(bare(name)) for name in lines[0].split(",")):
            raise InputError(f"{path} has headings and no classes. Give a line for each class.")
        return _from_text(lines[0])
    if path.suffix.lower() in (".csv", ".tsv") and len(cells := _cells(text)) > 1:
        if max(map(len, cells)) > 1:
            return _from_table(cells, path)
        lines = [row[0] for row in cells]
    if table := _numbered([match.groups() if (match := NUMBERED.fullmatch(line)) else () for line in lines]):
        return _from_values(table)
    if lines and HEADING.fullmatch(lines[0]):
        raise InputError(
            f"{path} starts with {lines[0]!r}, which may be a heading or class 0. Delete the line if it is a "
            "heading; otherwise give the names as a JSON list."
        )
    synsets = [match for line in lines if (match := WORDNET.fullmatch(line))]
    if len(synsets) == len(lines):
        return _from_values([(match[1], bare(match[2])) for match in synsets])
    return Names(tuple(lines))


def _cells(text: str) -> list[list[str]]:
    lines = [line for line in text.splitlines(keepends=True) if not line.startswith("# ")]
    rows = csv.reader(lines, delimiter=max(",;\t", key=text.count), skipinitialspace=True)
    return [cells for row in rows if (cells := [cell.strip() for cell in row if cell.strip()])]


def _from_table(cells: list[list[str]], path: Path) -> Names:
    if table := _numbered(cells) or _numbered([row[::-1] for row in cells]):
        return _from_values(table)
    raise InputError(
        f"Cannot tell the class names in {path}. Keep one column of names in the model's order, or two "
        "columns, each class's number and its name, under at most one line of headings."
    )


def _numbered(rows: Sequence[Sequence[str]]) -> dict[int, str] | None:
    """Names by number, if the rows count from 0 or 1. Other numbers belong to the names, as in "20 km/h"."""
    pairs = [(row[0].removesuffix(".0"), row[1]) for row in rows if len(row) == 2]
    table = {int(number): bare(name) for number, name in pairs if number.isdecimal()}
    headed = bool(rows) and not (rows[0] and rows[0][0].removesuffix(".0").isdecimal())
    count = len(rows) - headed
    return table if count > 1 and any(sorted(table) == list(range(n, n + count)) for n in (0, 1)) else None


def _from_values(values: Any) -> Names:
    """A list of names or of (id, name), or a mapping between numbers and names in either direction."""
    if isinstance(values, Mapping):
        values = _in_order(values.get("id2label", values))
    if isinstance(values, str | set | frozenset) or not hasattr(values, "__iter__"):
        raise InputError(f"--classes needs names in the model's order, not {values!r}. Give a list.")
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    if values and all(isinstance(value, list | tuple) and len(value) == 2 for value in values):
        return Names(tuple(str(name) for _, name in values), tuple(str(key) for key, _ in values))
    return Names(tuple("" if value is None else str(value).strip() for value in values))


def _in_order(mapping: Mapping[Any, Any]) -> list[Any]:
    if all(isinstance(number, int) for number in mapping.values()):
        mapping = {number: name for name, number in mapping.items()}
    by_number = {str(number): name for number, name in mapping.items()}
    if set(by_number) != {str(number) for number in range(len(mapping))}:
        raise InputError(
            f"The classes are numbered {some(by_number)}, but a model's outputs count from 0 with no gaps. "
            "Number them so, or give the names alone, in the model's order."
        )
    return [by_number[str(number)] for number in range(len(mapping))]
