"""The last word on a table's examples. It reads cells, and shares no code with the search."""

import math

import torch
from torch import Tensor

from epsball.core.table import Column, Table


def measure_records(
    table: Table, order: float, eps: float | None, before: Tensor, after: Tensor
) -> tuple[Tensor, Tensor]:
    """Each example's distance, and whether it is a valid record within the radius and the constraints."""
    allowed = (before.isnan() == after.isnan()).all(1)
    moves = (after - before).nan_to_num(0, math.inf, -math.inf)
    sizes = torch.zeros_like(moves)
    for at, column in enumerate(table.columns):
        move = moves[:, at]
        allowed &= (move == 0) | permitted(column, move, after[:, at])
        sizes[:, at] = move.abs() / column.unit if column.categories is None else move != 0
    for group in table.one_hot:
        touched, cells = (moves[:, group.columns] != 0).any(1), after[:, group.columns]
        hot = cells.sum(1)
        valid = ((cells == 0) | (cells == 1)).all(1) & ((hot == 1) | ((hot == 0) & group.optional))
        allowed &= valid | ~touched
        sizes[:, group.columns] = 0
        sizes[:, group.columns[0]] = touched
    distance = torch.linalg.vector_norm(sizes, order, dim=1)
    return distance, allowed if eps is None else allowed & (
        distance <= eps * (1 + 5e-6) + min(2e-6, 2e-3 * eps)
    )


def permitted(column: Column, move: Tensor, value: Tensor) -> Tensor:
    ways = {"free": move.isfinite(), "fixed": move == 0, "rising": move > 0, "falling": move < 0}
    allowed = ways[column.rule] & value.isfinite()
    if column.categories is not None:
        return allowed & torch.isin(value, torch.arange(len(column.categories), dtype=value.dtype))
    slack = 1e-9 * column.unit
    if column.whole:
        allowed &= value == value.round()
    if column.low is not None:  # a value that began beyond a bound may come back toward it
        allowed &= (value >= column.low - slack) | (move > 0)
    if column.high is not None:
        allowed &= (value <= column.high + slack) | (move < 0)
    return allowed if column.most is None else allowed & (move.abs() <= column.most + slack)
