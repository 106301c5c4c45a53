"""NumPy's files. `np.load` would read a whole member of an .npz into memory."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.core.source import Source
from epsball.data.selection import Selection
from epsball.data.stored import Stored, open_stored, reading
from epsball.models.wording import some

LABELS = ("y", "labels", "label", "targets", "target")
# The names of the inputs, in order of preference, and of the labels that go with each.
PAIRS = dict.fromkeys(("x", "images", "image", "inputs", "data", "features"), LABELS) | {
    "x_test": ("y_test",),
    "test_x": ("test_y",),
    "test_images": ("test_labels",),
    "arr_0": ("arr_1",),
}


def map_npy(path: Path) -> np.ndarray:
    with reading(path):
        with path.open("rb") as file:
            _described(file, str(path), path.stat().st_size, None)
        return np.load(path, mmap_mode="r", allow_pickle=False)


def open_npz(path: Path, y: Any, card: Card, selection: Selection) -> Source:
    with reading(path), zipfile.ZipFile(path) as archive:
        members = {
            each.filename[:-4].lower(): each for each in archive.infolist() if each.filename.endswith(".npy")
        }
    if {"data", "format", "shape"} <= members.keys():
        raise InputError(
            f"{path} holds a sparse matrix. Save it with np.savez(path, x=matrix.toarray(), y=labels)."
        )
    inputs = (
        next(iter(members)) if len(members) == 1 else next((key for key in PAIRS if key in members), None)
    )
    if inputs is None:
        raise InputError(
            f"{path} has no array called x; it holds {some(members, 12) or 'none'}. "
            "Save it with np.savez(path, x=inputs, y=labels)."
        )
    labels = next((key for key in PAIRS.get(inputs, ()) if key in members), None)
    if y is None and labels is not None:
        y = _member(path, members[labels]).whole()
    source = open_stored(_member(path, members[inputs]), y, card, selection, str(path))
    if (unused := sorted(members.keys() - {inputs, labels})) and (inputs != "x" or y is None):
        text = f"The inputs are {path.name}'s array {inputs}. Not read: {some(unused)}."
        source.findings.append(Finding("arrays-unused", text + (" Name the labels y." if y is None else "")))
    return source


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if first_version else npy.read_array_header_2_0(file)


def _described(file: IO[bytes], name: str, packed_bytes: int, opener: Any) -> Stored:
    shape, by_column, dtype = _header(file)
    return Stored(name, shape, dtype, opener, packed_bytes, "F" if by_column else "C")


def _member(path: Path, member: zipfile.ZipInfo) -> Stored:
    @contextmanager
    def values() -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            _header(file)
            yield file

    name = f"{member.filename[:-4]} in {path}"
    with reading(name), zipfile.ZipFile(path) as archive, archive.open(member) as file:
        return _described(file, name, min(member.compress_size, path.stat().st_size), values)
