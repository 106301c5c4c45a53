"""Loading a saved result. Nothing in it is ever run: it is JSON and plain arrays."""

import os
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.landscape import Landscape
from epsball.core.result import Cost, Finding, MoveRecord, Provenance, Samples, Setup
from epsball.report.parts.folder import AFTER, BEFORE, DETAILS, EXAMPLES, FILES, read_summary
from epsball.report.parts.store import card_of, loaded, rebuilt
from epsball.report.search.files.table_arrays import unpacked
from epsball.report.search.gates import Gate
from epsball.report.search.result import Result

LARGE = 256 * 2**20  # bytes of examples above which they stay on disk


def load(folder: str | os.PathLike[str]) -> Result:
    """The search that was saved in `folder`, without what a transfer or a chain adds to it."""
    if (kind := read_summary(Path(folder).expanduser()).get("kind")) in tuple(FILES):
        inside = f"{Path(folder, BEFORE)} or {Path(folder, AFTER)}"
        mend = inside if kind == "hardening" else "the folder of an audit, an attack, a transfer or a chain"
        raise InputError(f"The {kind} result in {folder} has no examples. Give {mend}.")
    return loaded(folder, assemble)


def assemble(folder: Path, summary: dict[str, Any]) -> Result:
    with np.load(folder / DETAILS) as archive:
        arrays = dict(archive)
    examples, samples = read_examples(folder / EXAMPLES), rebuilt(Samples, arrays)
    files = arrays["files"].tolist() if "files" in arrays else None
    if any(len(each) != len(examples) for each in [*vars(samples).values(), files or examples]):
        raise ValueError(f"{EXAMPLES} and {DETAILS} hold different numbers of rows")
    kind = summary["tensor_type"]
    return Result(
        examples=examples,
        samples=samples,
        setup=rebuilt(Setup, summary["setup"]),
        card=card_of(summary["model"]),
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
