"""A few examples to look at: before, the change, and after."""

import math
from dataclasses import dataclass

import numpy as np

from epsball.core.result import Outcome, Setup
from epsball.report.parts.pictures import (
    brightness,
    channels_last,
    has_pictures,
    in_units,
    png,
    to_bytes,
)
from epsball.report.search import tallies
from epsball.report.search.columns import Cell, changed_cells
from epsball.report.search.page import plots

EXHIBITS = 8
SIDE = 320  # larger pictures are shrunk, so that the report can go by mail
SIGNAL = 32  # a last axis this long is drawn as a line
LISTED = 5


@dataclass(frozen=True)
class Pictures:
    original: bytes
    change: bytes
    example: bytes
    gain: float
    small: bool  # so that the browser enlarges it without blurring


@dataclass(frozen=True)
class Values:
    plot: bytes | None
    largest: list[tuple[str, float, float]]  # where, before, after
    changed: int
    total: int


@dataclass(frozen=True)
class Exhibit:
    at: int
    source: str
    before: list[tuple[int, float | None]]  # classes and their probabilities
    after: list[tuple[int, float | None]]
    pictures: Pictures | None
    values: Values | None
    cells: list[Cell] | None = None  # for a table


def exhibits(outcome: Outcome) -> list[Exhibit]:
    """Inputs that the search changed: those it broke first, and a spread of classes among them."""
    broken, labels = tallies.broken(outcome), outcome.samples.label
    changed = [
        at
        for at, row in sorted(outcome.originals.items())
        if not np.allclose(in_units(row), in_units(outcome.example(at)), rtol=1e-7, atol=0, equal_nan=True)
    ]
    turn = {at: int((labels[changed[:n]] == labels[at]).sum()) for n, at in enumerate(changed)}
    return [
        exhibit(outcome, at) for at in sorted(changed, key=lambda at: (not broken[at], turn[at]))[:EXHIBITS]
    ]


def exhibit(outcome: Outcome, at: int) -> Exhibit:
    each, original, example = outcome.samples, outcome.originals[at], outcome.example(at)
    image = has_pictures(outcome)
    return Exhibit(
        at,
        outcome.files[at] if outcome.files else f"row {each.row[at]}",
        ranking(each.clean_top[at], each.clean_top_probability[at]),
        ranking(each.top[at], each.top_probability[at]),
        pictures(original, example, outcome.setup) if image else None,
        None
        if image or outcome.records
        else values(np.atleast_1d(in_units(original)), np.atleast_1d(in_units(example))),
        changed_cells(outcome, at) if outcome.records else None,
    )


def ranking(classes: np.ndarray, probabilities: np.ndarray) -> list[tuple[int, float | None]]:
    pairs = zip(classes.tolist(), probabilities.tolist(), strict=True)
    return [(number, share if math.isfinite(share) else None) for number, share in pairs if number >= 0]


def shown(shares: np.ndarray) -> bytes:
    # A second or fourth channel would be drawn as transparency.
    return png(to_bytes(shares[..., : 3 if shares.shape[-1] >= 3 else 1]), SIDE)


def pictures(original: np.ndarray, example: np.ndarray, setup: Setup) -> Pictures:
    rows = brightness(np.stack([in_units(original), in_units(example)]), setup)
    before, after = (channels_last(row, setup) for row in rows)
    change = after - before
    gain = 0.5 / np.abs(change).max()
    if change.shape[-1] != 3:  # no colours to keep, so show each pixel's largest move
        change = np.take_along_axis(change, np.abs(change).argmax(-1, keepdims=True), -1)
    small = max(before.shape[:2]) <= 96
    return Pictures(shown(before), shown(0.5 + gain * change), shown(after), gain, small)


def values(before: np.ndarray, after: np.ndarray) -> Values:
    moves = np.abs(after - before)
    order = np.argsort(-moves, axis=None, kind="stable")[: min(LISTED, np.count_nonzero(moves))]
    places = list(zip(*np.unravel_index(order, moves.shape), strict=True))
    line = places[0][:-1]  # the channel that moved most
    plot = plots.signal(before[line], after[line]) if before.shape[-1] >= SIGNAL else None
    largest = [(", ".join(map(str, place)), float(before[place]), float(after[place])) for place in places]
    return Values(plot, largest, int(np.count_nonzero(moves)), moves.size)
