"""Datasets, DataLoaders and other iterables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.core.source import Batch, Source
from epsball.data import images, streams
from epsball.data.arrays import as_tensor, check_rows, stacked
from epsball.data.labels import class_numbers
from epsball.data.names import class_number
from epsball.data.selection import Selection
from epsball.models.generators import PrivateGenerators
from epsball.models.wording import cause, some

INPUT_KEYS = ("x", "pixel_values", "image", "images", "img", "input", "inputs", "features", "data")
LABEL_KEYS = ("y", "label", "labels", "target", "targets", "class", "fine_label")
ITEMS_PER_BATCH = 64

Pair = tuple[Any, Any]  # inputs, and their labels or None


def is_item(value: Any) -> bool:
    """Whether it is what a Dataset gives, and not a plain row of numbers."""
    if isinstance(value, tuple) and value:
        return isinstance(value[0], Image.Image | list) or getattr(value[0], "ndim", 0) > 0
    return isinstance(value, Image.Image | Mapping)


def split(item: Any) -> Pair:
    """An item's, or a batch's, inputs and labels."""
    if isinstance(item, Mapping):
        inputs = next((key for key in INPUT_KEYS if key in item), None)
        if inputs is None:
            raise InputError(f"The data has the keys {some(item)}. Call the inputs x and the labels y.")
        return item[inputs], next((item[key] for key in LABEL_KEYS if key in item), None)
    if isinstance(item, tuple | list) and item and not isinstance(item[0], int | float):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def open_dataset(dataset: Any, y: Any, card: Card, selection: Selection) -> Source:
    def read(chosen: np.ndarray) -> Iterator[Pair]:
        return _collated((dataset[row] for row in chosen.tolist()), card)

    return _indexed(dataset, read, y, card, selection)


def open_loader(loader: DataLoader, y: Any, card: Card, selection: Selection) -> Source:
    dataset: Any = loader.dataset
    sampler = loader.sampler
    plain = type(sampler) is SequentialSampler or (type(sampler) is RandomSampler and not sampler.replacement)
    if not (plain and loader.batch_size and type(loader.batch_sampler) is BatchSampler):
        unbatched = loader.batch_sampler is None and not _gives_batches(loader)
        return (open_items if unbatched else open_batches)(loader, y, card, selection)
    if len(sampler) != len(dataset):  # type: ignore[arg-type]
        return open_batches(loader, y, card, selection)

    # The loader covers its whole dataset, so read that by index: shuffling is undone, results line up
    # with the dataset, and rows that were not picked are never loaded.
    def read(chosen: np.ndarray) -> Iterator[Pair]:
        same: dict[str, Any] = {
            key: getattr(loader, key)
            for key in (
                "batch_size",
                "collate_fn",
                "num_workers",
                "worker_init_fn",
                "multiprocessing_context",
            )
        }
        return map(split, DataLoader(dataset, sampler=chosen.tolist(), **same))

    return _indexed(dataset, read, y, card, selection)


def open_items(items: Iterable[Any], y: Any, card: Card, selection: Selection) -> Source:
    return _streamed(items, lambda: _collated(iter(items), card), y, card, selection)


def open_batches(batches: Iterable[Any], y: Any, card: Card, selection: Selection) -> Source:
    return _streamed(batches, lambda: map(split, batches), y, card, selection)


def _gives_batches(loader: DataLoader) -> bool:
    """With `batch_size=None`, batches come from a custom sampler or an iterable dataset, if at all."""
    return type(loader.sampler) not in (SequentialSampler, RandomSampler)


def _indexed(
    dataset: Any, read: Callable[[np.ndarray], Iterator[Pair]], y: Any, card: Card, selection: Selection
) -> Source:
    name = type(dataset).__name__
    if not hasattr(dataset, "__len__"):
        raise InputError(f"{name} has no length. Give it a __len__, or make it an IterableDataset.")
    labels = class_numbers(y, len(dataset), card)
    renumbered = None if y is not None else _renumbering(dataset, card)

    def rows_from(wanted: np.ndarray) -> Iterator[Batch]:
        end = 0
        for x, carried in _guarded(lambda: read(wanted), name, selection.seed):
            start, end = end, end + len(x)
            rows = wanted[start:end]
            if len(rows) < len(x):
                break
            found = class_numbers(carried, len(x), card) if labels is None else labels[rows]
            yield Batch(x, found if renumbered is None or found is None else renumbered[found], rows)
        if end != len(wanted):
            raise InputError(
                f"{name} did not give one input per row. If its collate_fn adds or drops rows, give "
                "iter(loader) instead."
            )

    known = labels
    if known is None and selection.only is not None:  # only reading an item shows its label
        for batch in rows_from(selection.among(len(dataset))):
            if batch.y is not None:
                known = torch.full((len(dataset),), -1) if known is None else known
                known[batch.rows] = batch.y
    chosen = selection.pick(len(dataset), known, card)

    def batches(part: slice = slice(None)) -> Iterator[Batch]:
        return rows_from(chosen[part])

    text = "The dataset numbers its classes differently from the model, so they were matched by name."
    findings = [] if renumbered is None else [Finding("classes-matched", text)]
    return Source(name, batches, len(chosen), False, findings=findings, part=batches)


def _renumbering(dataset: Any, card: Card) -> Tensor | None:
    """The model's number for each of a dataset's named classes, as an ImageFolder has, where they differ."""
    names = getattr(dataset, "classes", None)
    if not isinstance(names, list) or getattr(dataset, "target_transform", None) is not None:
        return None
    try:
        numbers = [class_number(str(name), card) for name in names]
    except InputError:  # the dataset's own numbers are then the better guide
        return None
    return (
        None if None in numbers or numbers == list(range(len(names))) else class_numbers(numbers, None, card)
    )


def _streamed(
    data: Any, read: Callable[[], Iterator[Pair]], y: Any, card: Card, selection: Selection
) -> Source:
    if selection.only is not None:
        raise InputError("only= reads the data twice, which a stream does not allow. Filter it beforehand.")
    name = type(data).__name__
    labels = class_numbers(y, None, card)

    def every_row() -> Iterator[Batch]:
        end = 0
        for x, carried in _guarded(read, name, selection.seed):
            start, end = end, end + len(x)
            if labels is not None and end > len(labels):
                raise InputError(
                    f"There are more inputs than the {len(labels):,} labels. Give one per input."
                )
            found = class_numbers(carried, len(x), card) if labels is None else labels[start:end]
            yield Batch(x, found, np.arange(start, end))
        class_numbers(labels, end, card)

    return Source(name, lambda: streams.select(every_row(), selection), None, False)


def _guarded(read: Callable[[], Iterator[Pair]], name: str, seed: int) -> Iterator[tuple[Tensor, Any]]:
    """Run the user's loading code on generators of its own, and explain its failures."""
    generators = PrivateGenerators(seed)
    pairs = chain.from_iterable(start() for start in [read])  # starting it draws random numbers too
    shape = None
    while True:
        try:
            with generators:
                pair = next(pairs, None)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Reading {name} failed ({cause(error)}). Check that it can be iterated."
            ) from error
        if pair is None:
            return
        x = pair[0] if isinstance(pair[0], Tensor) else stacked(pair[0])
        check_rows(tuple(x.shape), x.dtype)
        shape = tuple(x.shape[1:]) if shape is None else shape
        if tuple(x.shape[1:]) != shape:
            raise InputError(
                f"{name} gives inputs of shapes {shape} and {tuple(x.shape[1:])}. Make them alike."
            )
        if len(x):
            yield as_tensor(x), pair[1]


def _collated(items: Iterator[Any], card: Card) -> Iterator[Pair]:
    """Items in batches. PIL images are treated as image files are."""
    channels = card.preprocessing.channels
    first = None
    while pairs := [split(item) for item in islice(items, ITEMS_PER_BATCH)]:
        rows, labels = (list(column) for column in zip(*pairs, strict=True))
        if isinstance(rows[0], Image.Image):
            needed = card.preprocessing.channels or (1 if all(map(images.is_grey, rows)) else 3)
            channels = channels or needed
            if needed > channels:
                raise InputError(
                    "The dataset starts grey and goes on in colour. Convert its images to one mode."
                )
            rows = [images.pixels(image, card.preprocessing, channels, "An image") for image in rows]
            first = first or rows[0].shape
            for row in rows:
                images.check_same_shape(row.shape, "another", first, "the first")
        yield stacked(rows), None if labels[0] is None else labels
