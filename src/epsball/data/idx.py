"""MNIST's IDX files, plain or gzipped."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.source import Source
from epsball.data.selection import Selection
from epsball.data.stored import Stored, open_stored, reading

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def is_idx(path: Path) -> bool:
    with reading(path), _open(path) as file:
        magic = file.read(4)
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in TYPES and magic[3] > 0


def stored(path: Path) -> Stored:
    if not is_idx(path):
        raise InputError(f"{path} is not an IDX file. Copy it again; if it is gzipped, end its name in .gz.")
    with reading(path), _open(path) as file:
        _, _, kind, axes = file.read(4)
        shape = tuple(np.frombuffer(file.read(4 * axes), ">u4", count=axes).tolist())

    @contextmanager
    def values() -> Iterator[Any]:
        with _open(path) as file:
            file.seek(4 + 4 * axes)
            yield file

    return Stored(str(path), shape, np.dtype(TYPES[kind]), values, path.stat().st_size)


def open_idx(path: Path, y: Any, card: Card, selection: Selection) -> Source:
    x = stored(path)
    if len(x.shape) == 1:
        raise InputError(f"{path} holds labels. Give the file of images; its labels are found beside it.")
    if y is None:
        plain = path.name.removesuffix(".gz")
        name = plain.replace("images", "labels").replace(f"idx{len(x.shape)}", "idx1")
        beside = [path.with_name(name + ending) for ending in ("", ".gz") if name != plain]
        y = next((stored(file).whole() for file in beside if file.is_file()), None)
    return open_stored(x, y, card, selection, str(path))
