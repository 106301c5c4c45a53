"""Writing to the terminal. Users' text is never read as markup or as an escape sequence."""

import json
import sys
import textwrap
from shutil import get_terminal_size
from typing import Any

import typer


def printable(line: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def say(text: str, *, err: bool = False, colour: str | None = None, bold: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    lines = [printable(line) for line in text.split("\n")]
    if stream.isatty():  # in a log, a message stays on one line so that it can be searched for
        width = min(get_terminal_size().columns, 100)
        lines = [textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines]
    (sys.stdout if err else sys.stderr).flush()  # so that a log of both keeps their order
    typer.secho("\n".join(lines), file=stream, fg=colour, bold=bold)


def tell(result: Any, as_json: bool, *more: str) -> None:
    """A result's verdict. With `as_json` that goes to standard error, and its summary to standard output."""
    if as_json:
        print(json.dumps(result.summary(), indent=2, allow_nan=False))
    verdict, _, rest = str(result).partition("\n")
    say(verdict, err=as_json, bold=True)
    say("\n".join([rest, *more]), err=as_json)
