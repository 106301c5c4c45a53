"""A table's cells as the data frame that a function or an estimator reads."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from epsball.core.model import Model
from epsball.core.source import Source
from epsball.core.table import Table
from epsball.models.function import FunctionModel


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
        return self.own(self.table.frame(x.detach().cpu().numpy()))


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
