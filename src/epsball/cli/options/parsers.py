"""From the text of an option to its value."""

import ast
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from typer import BadParameter

from epsball.core.errors import InputError


def number(text: str) -> float:
    above, slash, below = text.partition("/")  # Fraction alone refuses 0.5/255
    try:
        return float(Fraction(above) / Fraction(below if slash else 1))
    except ValueError, ZeroDivisionError, OverflowError:
        raise BadParameter(f"{text!r} is not a number. Write one like 0.03 or 8/255.") from None


def positive(text: str) -> float:
    if (value := number(text)) <= 0:
        raise BadParameter(f"it must be above 0, not {text}.")
    return value


def share(text: str) -> float:
    value = number(text.removesuffix("%") + "e-2" if text.endswith("%") else text)
    if not 0 <= value <= 1:
        meant = f" For {value:g}%, write {value / 100:g}." if 1 < value <= 100 else ""
        raise BadParameter(f"it must be a share from 0 to 1, not {text}.{meant}")
    return value


def numbers(text: str) -> tuple[float, ...]:
    return tuple(number(part) for part in text.split(","))


def bounds(text: str) -> tuple[float | None, ...]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != 2:
        raise BadParameter(f"write the range as LOW,HIGH, such as -1,1, not {text!r}.")
    return tuple(None if part.lstrip("+-") in ("", "inf") else number(part) for part in parts)


def extent(text: str) -> int | tuple[int, ...]:
    parts = text.replace(",", "x").split("x")
    if len(parts) > 2 or not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise BadParameter(f"write a size in pixels, such as 224 or 240x320, not {text!r}.")
    return int(text) if len(parts) == 1 else tuple(map(int, parts))


def targets(text: str | None) -> str | list[str] | None:
    """One target for all inputs, or the lines of a file with one for each."""
    if text is None or not (text.endswith(".txt") or Path(text).is_file()):
        return text
    try:
        return Path(text).read_text(encoding="utf-8-sig").strip().splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the targets: {error}. Give a text file with one class a line."
        ) from error


def settings(pairs: Iterable[str]) -> dict[str, Any]:
    """`name=value` pairs, as a method's keyword arguments."""
    found = {}
    for pair in pairs:
        name, _, text = pair.partition("=")
        if not (name and text):
            raise InputError(f"Write --set as NAME=VALUE, such as confidence=5, not {pair!r}.")
        found[name.replace("-", "_")] = setting(text)
    return found


def setting(text: str) -> Any:
    try:
        return number(text) if "/" in text else ast.literal_eval(text.capitalize())
    except ValueError, SyntaxError, BadParameter:
        return text
