"""Telling what kind of data the user gave."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.core.source import Source
from epsball.data import arrays, datasets, folders, idx, npz
from epsball.data.images import is_image_name
from epsball.data.items import is_item, split
from epsball.data.labels import from_lines
from epsball.data.selection import Selection
from epsball.data.tables import is_table

KINDS = "a CSV or Parquet table, an .npz or .npy file, an IDX file, image files, or a folder of images"


def open_data(
    x: Any,
    y: Any = None,
    *,
    card: Card,
    limit: int | None = None,
    rows: Any = None,
    seed: int = 0,
    only: Any = None,
    label: Any = None,
    constraints: Any = None,
    model: Model | None = None,
) -> Source:
    """Inputs and labels as a stream of batches. `y` takes the place of any labels that `x` carries.

    `rows` picks rows, in the order given; `only` keeps those of one class; `limit` then takes a seeded
    random sample. `label` and `constraints` are for tables, as is `model`, which may know its columns.
    """
    selection = Selection(limit, rows, seed, only)
    if y is None and _is_pair(x):
        x, y = x
    if hasattr(x, "toarray") or (isinstance(x, Tensor) and x.layout is not torch.strided):
        raise InputError("The inputs are sparse, and examples are not. Give x.toarray() or x.to_dense().")
    table = is_table(x) or (constraints is not None and isinstance(x, Tensor | np.ndarray))
    if _is_path(y) and not (table and isinstance(y, str) and not os.path.isfile(y)):  # else a column's name
        y = _read_labels(_existing(y))
    if table:
        from epsball.data.tables.opening import open_table

        source = open_table(_existing(x) if _is_path(x) else x, y, card, selection, model, label, constraints)
    elif label is not None or constraints is not None:
        raise InputError(
            "--label and --constraints are for tables: CSV, Parquet or a data frame. Leave them out."
        )
    else:
        source = _open(x, y, card, selection)
    return source if only is None else replace(source, only=selection.number)


def _open(x: Any, y: Any, card: Card, selection: Selection) -> Source:
    if isinstance(x, Tensor | np.ndarray) and not _lists_files(x):
        return arrays.open_array(x, y, card, selection)
    if _is_path(x):
        return _open_path(_existing(x), y, card, selection)
    if isinstance(x, Image.Image):
        x = [x]
    if isinstance(x, DataLoader):
        return datasets.open_loader(x, y, card, selection)
    if isinstance(x, IterableDataset):
        return datasets.open_items(x, y, card, selection)
    if isinstance(x, Mapping):
        x, carried = split(x)
        return _open(x, carried if y is None else y, card, selection)
    if _lists_files(x):
        return folders.open_files([_existing(each) for each in x], y, card, selection)
    if hasattr(x, "__array__") or (isinstance(x, list | tuple) and not (x and is_item(x[0]))):
        return arrays.open_array(arrays.stacked(x), y, card, selection)
    if isinstance(x, Dataset) or (hasattr(x, "__getitem__") and hasattr(x, "__len__")):
        return datasets.open_dataset(x, y, card, selection)
    if isinstance(x, Iterable):
        return datasets.open_batches(x, y, card, selection)
    raise InputError(
        f"Cannot read data from a {type(x).__name__}. Give a tensor, an array, a Dataset, a DataLoader, "
        f"{KINDS}."
    )


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _lists_files(x: Any) -> bool:
    listed = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim == 1)
    return listed and len(x) > 0 and all(map(_is_path, x))


def _is_pair(x: Any) -> bool:
    """Whether it is (inputs, labels), and not two inputs."""
    if not isinstance(x, tuple | list) or len(x) != 2:
        return False
    first, second = x
    if isinstance(x, list):  # a DataLoader's batch is a list
        return isinstance(first, Tensor) and isinstance(second, Tensor) and first.shape != second.shape
    return not (is_item(second) or (_is_path(second) and is_image_name(second)))


def _existing(given: Any) -> Path:
    path = Path(given).expanduser()
    if not os.fspath(given) or not os.path.exists(path):
        raise InputError(f"There is no file or folder {os.fspath(given)!r}. Check the path.")
    return path


def _open_path(path: Path, y: Any, card: Card, selection: Selection) -> Source:
    if path.is_dir():
        return folders.open_folder(path, y, card, selection)
    if path.suffix.lower() == ".npz":
        return npz.open_npz(path, y, card, selection)
    if path.suffix.lower() == ".npy":
        return arrays.open_array(npz.map_npy(path), y, card, selection, name=str(path))
    if is_image_name(path):
        return folders.open_files([path], y, card, selection)
    if idx.is_idx(path):
        return idx.open_idx(path, y, card, selection)
    raise InputError(f"Cannot read data from {path}. Give {KINDS}.")


def _read_labels(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return npz.map_npy(path)
    return idx.stored(path).whole() if idx.is_idx(path) else from_lines(path)
