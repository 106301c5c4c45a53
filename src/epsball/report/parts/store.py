"""To JSON and back, for every kind of result. Nothing that is read is ever run."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.model import Card, Preprocessing
from epsball.report.parts.folder import REPORT, SUMMARY, read_summary

FORMAT = 1  # raised when a field changes its meaning or goes, not when one is added


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON, which has no infinity or NaN: both become null."""
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def stamped(summary: dict[str, Any]) -> dict[str, Any]:
    """The contents of results.json."""
    return plain({"format": FORMAT, "tool": "epsball", **summary})


def write_report(stage: Path, page: str, summary: dict[str, Any]) -> None:
    (stage / REPORT).write_bytes(page.encode(errors="backslashreplace"))
    (stage / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")


def loaded[T](folder: str | os.PathLike[str], assemble: Callable[[Path, dict[str, Any]], T]) -> T:
    """What `assemble` makes of a folder and its summary, for any kind of result."""
    folder = Path(folder).expanduser()
    summary = read_summary(folder)
    if summary.get("format") != FORMAT:
        raise InputError(
            f"The result in {folder} has format {summary.get('format')!r}, and this version reads format "
            f"{FORMAT}. Load it with the version of epsball that wrote it."
        )
    try:
        return assemble(folder, summary)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"The result in {folder} is damaged ({type(error).__name__}: {error}). "
            "Copy the whole folder again, or repeat the run."
        ) from error


def rebuilt(kind: type, values: dict[str, Any]) -> Any:
    """Skips fields that a later version added under the same format."""
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})


def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def card_of(model: dict[str, Any]) -> Card:
    preprocessing = rebuilt(Preprocessing, with_tuples(model["preprocessing"]))
    return rebuilt(Card, with_tuples(model) | {"preprocessing": preprocessing})
