"""Picking rows from batches that can only be read from the start."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from epsball.core.errors import InputError
from epsball.core.source import Batch, joined
from epsball.data.selection import Selection
from epsball.models.wording import some


def keep_rows(batches: Iterator[Batch], chosen: np.ndarray) -> Iterator[Batch]:
    """The chosen rows in the order given. Reading stops at the last of them."""
    ordered = np.sort(chosen)
    parts = _in_data_order(batches, ordered)
    if np.array_equal(ordered, chosen):
        yield from parts
    else:
        yield _take(joined(list(parts)), np.searchsorted(ordered, chosen))


def select(batches: Iterator[Batch], selection: Selection) -> Iterator[Batch]:
    """The selection, from data of unknown length."""
    if isinstance(selection.rows, slice):
        batches = _sliced(batches, selection.rows)
    elif selection.rows:
        batches = keep_rows(batches, selection.listed(None))
    elif selection.rows is not None:
        batches = iter(())
    if selection.limit is not None:
        batches = _sampled(batches, selection.limit, selection.generator())
    empty = True
    for batch in batches:
        empty = False
        yield batch
    if empty:
        raise InputError("The data gave no rows. Give at least one input, and check any --rows.")


def _take(batch: Batch, index: Any) -> Batch:
    return Batch(batch.x[index], None if batch.y is None else batch.y[index], batch.rows[index])


def _in_data_order(batches: Iterator[Batch], left: np.ndarray) -> Iterator[Batch]:
    for batch in batches:
        here, left = np.split(left, [np.searchsorted(left, batch.rows[-1], side="right")])
        if len(here):
            yield batch if len(here) == len(batch.rows) else _take(batch, here - batch.rows[0])
        if not len(left):
            return
    raise InputError(f"--rows asks for {some(left)}, but the data ends before that. Correct the list.")


def _sliced(batches: Iterator[Batch], rows: slice) -> Iterator[Batch]:
    start, stop, step = rows.start or 0, np.inf if rows.stop is None else rows.stop, rows.step or 1
    if min(start, stop, step) < 0:
        raise InputError("This data's length is unknown, so --rows cannot count from its end. Count from 0.")
    for batch in batches:
        inside = (batch.rows >= start) & (batch.rows < stop) & ((batch.rows - start) % step == 0)
        if inside.any():
            yield _take(batch, np.flatnonzero(inside))
        if batch.rows[-1] + 1 >= stop:
            return


def _sampled(batches: Iterator[Batch], limit: int, generator: np.random.Generator) -> Iterator[Batch]:
    """A uniform sample in one pass: every row draws a key, and the lowest keys stay."""
    held: list[Batch] = []
    keys = np.zeros(0)

    def thin() -> None:
        nonlocal held, keys
        lowest = np.sort(np.argsort(keys)[:limit])
        held, keys = [_take(joined(held), lowest)], keys[lowest]

    for batch in batches:
        held.append(batch)
        keys = np.concatenate([keys, generator.random(len(batch.rows))])
        if len(keys) >= 2 * limit:
            thin()
    if held:
        thin()
    yield from held
