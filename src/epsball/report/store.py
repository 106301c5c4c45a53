"""Loading a saved result. Nothing in it is ever run: it is JSON and plain arrays."""

import os
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.landscape import Landscape
from epsball.core.model import Card, Preprocessing
from epsball.core.result import Cost, Finding, MoveRecord, Provenance, Samples, Setup
from epsball.report.folder import DETAILS, EXAMPLES, read_summary
from epsball.report.gates import Gate
from epsball.report.record_arrays import unpacked
from epsball.report.result import Result
from epsball.report.summary import FORMAT

T = TypeVar("T")
LARGE = 256 * 2**20  # bytes of examples above which they stay on disk


def load(folder: str | os.PathLike[str]) -> Result:
    """The result that `Result.save` or `--out` wrote to `folder`. Tensors come back on the CPU."""
    return loaded(folder, assemble)


def loaded(folder: str | os.PathLike[str], assemble: Callable[[Path, dict[str, Any]], T]) -> T:
    """What `assemble` makes of a folder and its summary, for any kind of result."""
    folder = Path(folder)
    summary = read_summary(folder)
    if summary.get("format") != FORMAT:
        raise InputError(
            f"The result in {folder} has format {summary.get('format')!r}, and this version reads format "
            f"{FORMAT}. Load it with the version of epsball that wrote it."
        )
    try:
        return assemble(folder, summary)
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"The result in {folder} is damaged ({type(error).__name__}: {error}). "
            "Copy the whole folder again, or repeat the run."
        ) from error


def assemble(folder: Path, summary: dict[str, Any]) -> Result:
    with np.load(folder / DETAILS) as archive:
        arrays = dict(archive)
    examples, samples = read_examples(folder / EXAMPLES), rebuilt(Samples, arrays)
    files = arrays["files"].tolist() if "files" in arrays else None
    if any(len(each) != len(examples) for each in [*vars(samples).values(), files or examples]):
        raise ValueError(f"{EXAMPLES} and {DETAILS} hold different numbers of rows")
    preprocessing = rebuilt(Preprocessing, with_tuples(summary["model"]["preprocessing"]))
    kind = summary["tensor_type"]
    return Result(
        examples=examples,
        samples=samples,
        setup=rebuilt(Setup, summary["setup"]),
        card=rebuilt(Card, with_tuples(summary["model"]) | {"preprocessing": preprocessing}),
        cost=rebuilt(Cost, summary["cost"]),
        provenance=rebuilt(Provenance, summary["provenance"]),
        originals={
            int(name.split("_")[1]): row for name, row in arrays.items() if name.startswith("original_")
        },
        files=files,
        findings=[rebuilt(Finding, each) for each in summary["findings"]],
        moves=[rebuilt(MoveRecord, each) for each in summary["moves"]],
        trace=arrays["trace"],
        landscape=Landscape.among(arrays),
        records=unpacked(arrays, summary["table"]) if summary.get("table") else None,
        sizes=arrays.get("sizes"),
        mask=arrays.get("mask"),
        complete=summary["complete"],
        planned=summary["planned"],
        tensor=None if kind is None else (torch.device("cpu"), vars(torch)[kind]),
        gates=[rebuilt(Gate, each) for each in summary["gates"]],
    )


def rebuilt(kind: type, values: dict[str, Any]) -> Any:
    """Skips fields that a later version added under the same format."""
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})


def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def read_examples(path: Path) -> np.ndarray:
    """NumPy cannot map an array inside an archive, so a large one is mapped by its place in the file."""
    with zipfile.ZipFile(path) as archive:
        entry = archive.getinfo("x.npy")
        if entry.file_size <= LARGE or entry.compress_type != zipfile.ZIP_STORED:
            return np.lib.format.read_array(archive.open(entry))
    with path.open("rb") as file:
        file.seek(entry.header_offset + 26)  # where a zip entry gives the lengths of its name and extras
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise ValueError(f"{path.name} holds Python objects")
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")
