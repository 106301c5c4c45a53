"""Finding the groups of 0/1 columns that spell one category."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from epsball.core.errors import InputError
from epsball.core.table import Column, OneHot


def one_hot_groups(columns: list[Column], cells: np.ndarray, declared: list[list[int]]) -> list[OneHot]:
    """Those declared, and runs of 0/1 columns that cannot exclude each other by chance."""
    ones = np.ascontiguousarray((cells == 1).T)
    binary = (ones.T | (cells == 0) | np.isnan(cells)).all(0) & [each.whole for each in columns]
    stems = [str(each.name).replace("=", "_").rpartition("_")[0] for each in columns]
    groups = list(declared)
    for group in declared:
        if len(group) < 2 or not binary[group].all() or (ones[group].sum(0) > 1).any():
            raise InputError(
                f"The columns {[columns[at].name for at in group]} are not one-hot: they must hold 0 or 1, "
                "with at most one 1 in a row. Give each group as a list of its own, or as a pattern such as "
                "colour_*."
            )
        binary[group] = False

    def keep(group: list[int]) -> None:
        counts, sums = ones[group].sum(1), ones[group].sum(0)
        clashes = (counts.sum() ** 2 - (counts**2).sum()) / 2 / len(cells)  # were they independent
        named = bool(stems[group[0]]) and len({stems[at] for at in group}) == 1
        if len(group) > 1 and sums.max() == 1 and (clashes >= 5 or (named and sums.min() == 1)):
            groups.append(group)
            binary[group] = False

    for start, end in _full_runs(ones, binary):
        # A category that these rows lack leaves a column of zeros, which only its name ties to the group.
        while end < len(columns) and binary[end] and not ones[end].any() and stems[end] == stems[start] != "":
            end += 1
        if end > start + 1 and (ones[start].any() or stems[start] == stems[start + 1] != ""):
            keep(list(range(start, end)))
    for stem, members in groupby(np.flatnonzero(binary).tolist(), stems.__getitem__):  # at most one
        if stem:
            keep(list(members))
    return [OneHot(group, not ones[group].any(0).all()) for group in groups]


def _full_runs(ones: np.ndarray, binary: np.ndarray) -> Iterator[tuple[int, int]]:
    """The runs of `binary` columns with exactly one 1 in every row. The caller may strike columns out."""
    end, sums = 0, np.zeros(ones.shape[1], int)  # over the window from `start` to `end`
    for start in range(len(ones)):
        if not binary[start]:
            end = start
            continue
        if end <= start:
            end, sums[:] = start, 0
        while end < len(ones) and binary[end] and sums.max() <= 1 and sums.min() < 1:
            sums, end = sums + ones[end], end + 1
        if sums.min() == sums.max() == 1:
            yield start, end
        sums -= ones[start]
