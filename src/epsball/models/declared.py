"""The shape of input that an exported model declares. None stands for a side of any length."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from epsball.core.model import Card
from epsball.core.space import Layout

Shape = Sequence[int | None]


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
