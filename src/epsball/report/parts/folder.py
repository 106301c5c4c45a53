"""Putting a result into a folder without harming anything that is there."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from epsball.core.errors import InputError

SUMMARY, REPORT, SAMPLES = "results.json", "report.html", "samples.csv"
EXAMPLES, DETAILS, PICTURES = "examples.npz", "details.npz", "examples"
RECORDS, CHANGES = "examples.csv", "changes.csv"
COPY, WEIGHTS, BEFORE, AFTER = "copy.pt2", "weights.safetensors", "before", "after"
# The summary comes last, so a folder that has one holds a whole result.
CONTENTS = (PICTURES, RECORDS, CHANGES, EXAMPLES, DETAILS, SAMPLES, REPORT, SUMMARY)
EARLIER = "earlier"
UNFINISHED = "unfinished"  # where a command's search saves as it goes
# Beside the report and the summary, for the kinds of result that are not searches.
FILES = {
    "comparison": [],
    "hardening": [WEIGHTS, BEFORE, AFTER],
    "extraction": [COPY],
    "membership": [DETAILS, SAMPLES],
}


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        why = f"it has no {SUMMARY}" if folder.is_dir() else "there is no such folder"
        mend = "Give the folder that --out or save() wrote"
        if (folder / UNFINISHED).is_dir():
            why, mend = "its run was stopped", "Finish it: give the same command again, with --resume"
        raise InputError(f"Cannot read a result in {folder}: {why}. {mend}.") from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read a result in {folder}: {error}. Give the folder that --out or save() wrote."
        ) from error
    if not isinstance(summary, dict) or summary.get("tool") != "epsball":
        raise InputError(f"{folder / SUMMARY} is not epsball's. Give the folder that --out or save() wrote.")
    return summary


def own_files(summary: dict[str, Any]) -> list[str]:
    if summary.get("kind") in FILES:
        return [*FILES[summary["kind"]], REPORT, SUMMARY]
    pictures = [PICTURES] if summary["setup"]["image"] else []
    sheets = [RECORDS, CHANGES] if summary["setup"].get("table") else []
    return [*pictures, *sheets, EXAMPLES, DETAILS, SAMPLES, REPORT, SUMMARY]


def earlier_result(folder: Path, contents: tuple[str, ...] = CONTENTS) -> list[str]:
    """The entries of the result that is in `folder`. Anything else in a new one's way is an error."""

    def present(names: Iterable[str]) -> list[str]:
        return [name for name in names if os.path.lexists(folder / name)]

    try:
        own = own_files(read_summary(folder))
    except InputError, KeyError, TypeError:
        own = []
    foreign = [name for name in present(contents) if name not in own]
    if (folder / EARLIER).is_file():
        foreign.append(EARLIER)
    if foreign:
        raise InputError(
            f"{folder / foreign[0]} is not part of an epsball result, and saving one would replace it. "
            "Choose another folder, or move it."
        )
    return present(own)


@contextmanager
def scratch(folder: Path, contents: tuple[str, ...] = CONTENTS) -> Iterator[Path]:
    """A hidden folder inside `folder`: on the same disk even if that is a mount point or `.`."""
    made: list[Path] = []
    try:
        try:
            made = [each for each in (folder, *folder.parents) if not each.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            earlier_result(folder, contents)
            path = Path(tempfile.mkdtemp(prefix=".epsball-", dir=folder))
        except OSError as error:
            why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"Cannot write to {folder}: {why}. Choose another folder.") from error
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
    finally:
        for each in made:
            with suppress(OSError):  # only what is still empty goes
                each.rmdir()


def check_usable(folder: Path, contents: tuple[str, ...] = CONTENTS) -> None:
    """Raise now what saving would raise after a long run. Leaves nothing behind."""
    with scratch(folder, contents):
        pass


def save_whole(
    given: str | os.PathLike[str], write: Callable[[Path], None], contents: tuple[str, ...] = CONTENTS
) -> Path:
    """`write` fills a hidden folder, whose files move in once all are there. Gives the report's path."""
    folder = Path(given).expanduser()
    with scratch(folder, contents) as stage:
        write(stage)
        moves = [(stage / name, folder / name) for name in contents if (stage / name).exists()]
        if earlier := earlier_result(folder, contents):
            shelf = next(path for n in count(1) if not (path := folder / EARLIER / str(n)).exists())
            shelf.mkdir(parents=True)
            moves = [(folder / name, shelf / name) for name in reversed(earlier)] + moves
        move_all(moves)
    return folder / REPORT


def move_all(moves: list[tuple[Path, Path]]) -> None:
    """All or, after an error or Ctrl-C, none."""
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if destination.exists() and not source.exists():
                destination.rename(source)
        raise
