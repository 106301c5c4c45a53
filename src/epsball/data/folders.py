"""Image files: a folder per class, a folder of loose images, or a list."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.core.source import Batch, Source
from epsball.data import images
from epsball.data.arrays import rows_per_batch
from epsball.data.labels import class_numbers
from epsball.data.names import folder_classes
from epsball.data.selection import Selection
from epsball.models.wording import some

MOST_PER_BATCH = 256


def open_files(paths: list[Path], y: Any, card: Card, selection: Selection) -> Source:
    name = str(paths[0]) if len(paths) == 1 else f"{len(paths):,} image files"
    root = Path(os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths]))
    files = [Path(os.path.abspath(path)).relative_to(root).as_posix() for path in paths]
    return _open(name, root, files, y, card, selection)


def open_folder(root: Path, y: Any, card: Card, selection: Selection) -> Source:
    files, strays, folders = survey(root)
    findings, classes = [], None
    if y is None and any("/" in file for file in files):
        strays += [file for file in files if "/" not in file]  # they belong to no class
        files = [file for file in files if "/" in file]
        owners = [file.partition("/")[0] for file in files]
        names = sorted(set(owners))
        numbers, by_order = folder_classes(names, sorted(set(folders) - set(names)), card)
        number_of = dict(zip(names, numbers, strict=True))
        y = [number_of[owner] for owner in owners]
        if by_order:
            findings.append(by_order)
            classes = None if card.classes else tuple(names)
    if strays:
        text = f"Skipped {len(strays):,} stray {'file' if len(strays) == 1 else 'files'}: {some(strays, 3)}."
        findings.append(Finding("stray-files", text))
    source = _open(str(root), root, files, y, replace(card, classes=classes or card.classes), selection)
    return replace(source, classes=classes, findings=findings + source.findings)


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def survey(root: Path) -> tuple[list[str], list[str], list[str]]:
    """The images and the other files under `root`, as sorted relative paths, and its own folders."""
    files: list[str] = []
    strays: list[str] = []
    folders: list[str] = []

    def visit(folder: str, prefix: str, above: tuple[str, ...]) -> None:
        real = os.path.realpath(folder)
        if real in above:  # a link back up
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir():
                wanted = images.is_image_name(entry.name) and not _hidden(entry.name)
                (files if wanted else strays).append(prefix + entry.name)
            elif not _hidden(entry.name):
                if not prefix:
                    folders.append(entry.name)
                visit(entry.path, f"{prefix}{entry.name}/", (*above, real))

    try:
        visit(str(root), "", ())
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.") from error
    if not files:
        held = f"only {some(strays)}. To read one of those, give its own path" if strays else "nothing"
        raise InputError(f"The folder {root} has no images: it holds {held}.")
    return files, strays, folders


def _open(name: str, root: Path, files: list[str], y: Any, card: Card, selection: Selection) -> Source:
    labels = class_numbers(y, len(files), card)
    chosen = selection.pick(len(files), labels, card, files)
    # Reading every header now refuses a bad file before the audit has spent anything.
    headers = [images.header(root / files[row]) for row in chosen]
    channels = card.preprocessing.channels
    if channels is None:
        # A few grey photos picked from a colour set are still for a colour model.
        others = [] if len(chosen) == len(files) else files[:: max(1, len(files) // 32)]
        grey = all(each.grey for each in headers) and all(images.header(root / file).grey for file in others)
        channels = 1 if grey else 3

    def decode(row: int) -> np.ndarray:
        with images.opened(root / files[row]) as image:
            return images.pixels(image, card.preprocessing, channels, files[row])

    def one_by_one(part: slice = slice(None)) -> Iterator[Batch]:
        for rows in chosen[part, None]:
            x = torch.from_numpy(decode(rows[0])[None].copy())
            yield Batch(x, None if labels is None else labels[rows], rows)

    if card.preprocessing.full_size:
        return Source(name, one_by_one, len(chosen), True, tuple(files), full_size=True, part=one_by_one)

    def batches(part: slice = slice(None)) -> Iterator[Batch]:
        first, wanted = decode(chosen[0]), chosen[part]
        step = min(MOST_PER_BATCH, rows_per_batch(first.nbytes))

        def fill(place: np.ndarray, row: int) -> None:
            decoded = decode(row)
            images.check_same_shape(decoded.shape, files[row], first.shape, files[chosen[0]])
            place[:] = decoded

        for start in range(0, len(wanted), step):
            rows = wanted[start : start + step]
            x = np.empty((len(rows), *first.shape), np.uint8)
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:  # Pillow releases the GIL
                list(pool.map(fill, x, rows))
            yield Batch(torch.from_numpy(x), None if labels is None else labels[rows], rows)

    return Source(
        name, batches, len(chosen), True, tuple(files), findings=_left_alone(headers, card), part=batches
    )


def _left_alone(headers: list[images.Header], card: Card) -> list[Finding]:
    """A note where the model's own library would have resized again, since its accuracy will differ."""
    resize, crop = card.preprocessing.resize, card.preprocessing.crop
    count = sum(each.size == crop for each in headers)
    if not (crop and count) or resize in (None, crop, min(crop)):
        return []
    text = (
        f"{count:,} of {len(headers):,} images had the model's size already ({crop[0]}x{crop[1]}), "
        "so they were not resized and cropped again."
    )
    return [Finding("already-cropped", text)]
