"""Datasets, DataLoaders and other iterables."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.core.source import Batch, Source
from epsball.data import streams
from epsball.data.items import Pair, collated, guarded, split
from epsball.data.labels import class_numbers
from epsball.data.names import class_number
from epsball.data.selection import Selection


def open_dataset(dataset: Any, y: Any, card: Card, selection: Selection) -> Source:
    def read(chosen: np.ndarray) -> Iterator[Pair]:
        return collated((dataset[row] for row in chosen.tolist()), card)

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
    return _streamed(items, lambda: collated(iter(items), card), y, card, selection)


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
        for x, carried in guarded(lambda: read(wanted), name, selection.seed):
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
        for x, carried in guarded(read, name, selection.seed):
            start, end = end, end + len(x)
            if labels is not None and end > len(labels):
                raise InputError(
                    f"There are more inputs than the {len(labels):,} labels. Give one per input."
                )
            found = class_numbers(carried, len(x), card) if labels is None else labels[start:end]
            yield Batch(x, found, np.arange(start, end))
        class_numbers(labels, end, card)

    return Source(name, lambda: streams.select(every_row(), selection), None, False)
