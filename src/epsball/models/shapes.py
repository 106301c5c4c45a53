"""Fitting a batch to a model that takes certain shapes of row, or sizes of batch, only."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from epsball.core.model import Card
from epsball.core.outputs import columns
from epsball.core.space import Layout

Shape = Sequence[int | None]  # of a row, as a model declares it; None stands for a side of any length


def shaped(x: Tensor, row: Shape | None) -> Tensor:
    """`x` with rows of the declared shape. Only axes of length 1 come and go, so no values are reordered."""
    if row is None or _fits(x.shape[1:], row):
        return x
    sides = [side for side in x.shape[1:] if side != 1]
    if not _fits(sides, [side for side in row if side != 1]):
        raise ValueError(f"it takes inputs of shape {' x '.join(str(side or 'any') for side in row)}")
    remaining = iter(sides)
    return x.reshape(len(x), *(1 if side == 1 else next(remaining) for side in row))


def _fits(shape: Sequence[int], row: Shape) -> bool:
    return len(shape) == len(row) and all(want in (None, has) for has, want in zip(shape, row, strict=True))


def with_channels(card: Card, row: Shape | None) -> Card:
    """The card, knowing whether image files are to be read as grey or as colour."""
    if row is None or len(row) != 3:
        return card
    last = Layout.of(tuple(side or 1024 for side in row)) is Layout.CHANNELS_LAST
    channels = row[2 if last else 0]
    if channels not in (1, 3, 4):
        return card
    return replace(card, preprocessing=replace(card.preprocessing, channels=channels))


def in_pieces(call: Callable[[Tensor], Tensor], x: Tensor, size: int | None) -> Tensor:
    """`call` on `size` rows at a time. The last piece is filled up with copies of its first row."""
    if size is None or size == len(x):
        return call(x)
    outputs = []
    for piece in x.split(size):
        filler = piece[:1].detach().expand(size - len(piece), *piece.shape[1:])
        outputs.append(columns(call(torch.cat([piece, filler])), size)[: len(piece)])
    return torch.cat(outputs)


def in_few_sizes(call: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`call` on pieces of 64, 8 or 1 rows. Nothing is filled up, so the count of queries stays exact."""
    sizes = [64] * (len(x) // 64) + [8] * (len(x) % 64 // 8) + [1] * (len(x) % 8)
    return torch.cat([columns(call(piece), len(piece)) for piece in x.split(sizes)])
