"""The constraints file or argument: what the owner says about each column."""

import difflib
import json
import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from epsball.core.errors import InputError
from epsball.core.table import Rule
from epsball.models.text import read_text
from epsball.models.wording import cause, some

LISTS = ("ignore", "changeable", "fixed", "rising", "falling", "categories", "continuous", "one_hot")
TABLES = ("bounds", "max_change", "units")


def read_constraints(given: Any) -> dict[str, Any]:
    """As plain JSON, with None for an infinite bound."""
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        text, is_json = read_text(path), path.suffix.lower() == ".json"
        mend = (
            'Write JSON, such as: {"fixed": ["age"]}' if is_json else 'Write TOML, such as: fixed = ["age"]'
        )
        if not text.strip():
            raise InputError(f"{path} is empty, so it would constrain nothing. {mend}")
        try:
            given = (json.loads if is_json else tomllib.loads)(text)
        except ValueError as error:
            raise InputError(f"Cannot read {path} ({cause(error)}). {mend}") from error
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise InputError('The constraints must be a file, or a dict such as {"fixed": ["age"]}.')
    if unknown := [key for key in given if key not in LISTS + TABLES]:
        raise InputError(
            f"There is no constraint {some(unknown)}. The kinds are {', '.join(LISTS + TABLES)}."
        )
    found: dict[str, Any] = {key: names(given[key]) for key in LISTS[:-1] if key in given}
    if "one_hot" in given:
        found["one_hot"] = [names(group) for group in listed(given["one_hot"])]
    for key in TABLES:
        if not isinstance(given.get(key, {}), Mapping):
            raise InputError(f"Under `{key}`, give each column's name with its value.")
        if key in given:
            found[key] = {str(name): checked(key, name, value) for name, value in given[key].items()}
    return found


def listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)


def names(value: Any) -> list[str]:
    return [str(name) for name in listed(value)]


def checked(key: str, name: Any, value: Any) -> Any:
    try:
        if key == "bounds":
            low, high = (
                sign * math.inf if end is None else float(end)
                for sign, end in zip((-1, 1), value, strict=True)
            )
            if low <= high:
                return [end if math.isfinite(end) else None for end in (low, high)]
        elif 0 < float(value) < math.inf or (key == "max_change" and value == 0):
            return float(value)
    except TypeError, ValueError:
        pass
    wanted = "[low, high], such as [0, inf]" if key == "bounds" else "one positive number"
    raise InputError(f"Under `{key}`, {name} has {value!r}. Give {wanted}.")


def matching(pattern: str, columns: Sequence[Any], where: str) -> list[Any]:
    """The column of that name or else, for a pattern such as `word_*`, all that fit."""
    found = [name for name in columns if str(name) == pattern] or [
        name for name in columns if fnmatchcase(str(name), pattern)
    ]
    if not found:
        texts = list(map(str, columns))
        close = [name for name in texts if name.casefold() == pattern.casefold()]
        close = close or difflib.get_close_matches(pattern, texts, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {some(texts, 12)}."
        raise InputError(f"{where} names {pattern!r}, and the table has no such column. {hint}")
    return found


class Constraints:
    """Matched to a table's columns. A name that fits none is an error, since a typo would lift a rule."""

    def __init__(self, given: dict[str, Any], columns: Sequence[Any]) -> None:
        exact = {str(name): [name] for name in columns}

        def named(patterns: list[str], key: str) -> list[Any]:
            where = f"The constraint `{key}`"
            return [name for each in patterns for name in exact.get(each) or matching(each, columns, where)]

        self.given = given
        self.lists = {key: set(named(given.get(key, []), key)) for key in LISTS[:-1]}
        self.one_hot = [list(dict.fromkeys(named(group, "one_hot"))) for group in given.get("one_hot", [])]
        self.values = {
            key: {name: value for each, value in given.get(key, {}).items() for name in named([each], key)}
            for key in TABLES
        }

    def rule(self, name: Any) -> Rule:
        rising, falling = (name in self.lists[key] for key in ("rising", "falling"))
        left_out = "changeable" in self.given and name not in self.lists["changeable"]
        if left_out or (rising and falling) or name in self.lists["fixed"] or name in self.lists["ignore"]:
            return "fixed"
        return "rising" if rising else "falling" if falling else "free"
