"""A table's cells as the data frame that a function or an estimator reads."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from epsball.core.model import Model
from epsball.core.source import Source
from epsball.core.table import Column, Table
from epsball.models.function import FunctionModel

WIDE = 32  # columns, from which joining blocks costs less than it saves
PLAIN_TYPES = {np.dtype(code).name for code in "?bhilqBHILQefd"}


def frame_of(
    columns: Sequence[Column],
    cells: np.ndarray,
    names: Sequence[Any],
    values: Callable[[int], Any] | None = None,
) -> Any:
    """Each column in its own type. `values` gives those that are not plain numbers, by their place."""
    import pandas as pd  # a third of a second, which a job on images need not pay

    # Numbers go in a block for each type: column by column, a wide table costs more than the model does.
    blocks, others = defaultdict(list), {}
    for at, column in enumerate(columns):
        if len(columns) > WIDE and column.categories is None and column.dtype in PLAIN_TYPES:
            blocks[column.dtype].append(at)
        else:
            others[at] = column.values(cells[:, at]) if values is None else values(at)
    parts = [
        pd.DataFrame(cells[:, places].astype(dtype, copy=False), columns=np.array(places), copy=False)
        for dtype, places in blocks.items()
    ]
    parts += [pd.DataFrame(others)] if others else []
    frame = parts[0] if len(parts) == 1 else pd.concat(parts, axis=1).sort_index(axis=1)
    frame.columns = names
    return frame


class TableReader(Model):
    """A model that reads a table's float64 cells. Any other gets them as float32."""

    table: Table | None = None
    names: list[str] | None = None  # the columns that it was fitted on
    categories: dict[str | int, list[Any]]  # that it knows, by its columns' names or else positions


class FrameFunction(FunctionModel, TableReader):
    """A function gets a frame or, if it raises on one, a tensor or an array."""

    framed = True

    def __init__(self, model: FunctionModel, table: Table) -> None:
        super().__init__(self._reply, model.card, model.device, model.prepare)
        self.own, self.table = model.function, table

    def feeds(self) -> Iterator[None]:
        self.framed = True
        yield
        assert self.table is not None
        if not any(each.categories for each in self.table.columns):
            self.framed = False
            yield from super().feeds()

    def __call__(self, x: Tensor) -> Tensor:
        return super().__call__(x if self.framed else x.float())

    def _reply(self, x: Any) -> Any:
        assert self.table is not None
        if not self.framed:
            return self.own(x)
        columns = self.table.columns
        return self.own(frame_of(columns, x.detach().cpu().numpy(), [each.name for each in columns]))


def reading(model: Model, source: Source) -> Model:
    """`model`, ready for the cells of `source`, if that is a table."""
    if source.records is None:
        return model
    table = source.records.table
    if type(model) is FunctionModel:
        return FrameFunction(model, table)
    if isinstance(model, TableReader):
        model = copy.copy(model)
        model.table = table
        model.card = replace(model.card, classes=source.classes or model.card.classes)
    return model
