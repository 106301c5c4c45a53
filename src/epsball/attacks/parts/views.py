"""Random views of flat rows: images zoomed, shifted and turned, signals shifted. Gradients pass through."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

SHORTEST = 16  # values along an axis, below which neighbours are unlikely to stand for one another


class Spread(NamedTuple):
    """The most of each change."""

    shift: float  # as a share of the side
    zoom: float = 1.0  # as a factor, either way
    turn: float = 0.0  # in degrees
    mirror: bool = False


def is_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and min(shape[1:]) >= SHORTEST // 2


def is_signal(shape: tuple[int, ...]) -> bool:
    """Channels, then time."""
    return len(shape) == 2 and shape[1] >= SHORTEST


def viewed(x: Tensor, shape: tuple[int, ...], spread: Spread, generator: torch.Generator) -> Tensor:
    """Another view for each row. Rows that are neither pictures nor signals come back as they are."""
    if not (is_picture(shape) or is_signal(shape)):
        return x
    rows = x.reshape(len(x), shape[0], -1, shape[-1])
    height, width = rows.shape[2:]
    zoom, turn, across, down, side = x.new_empty(5, len(x), 1, 1).uniform_(-1, 1, generator=generator)
    if is_signal(shape):
        zoom, turn, down, side = 0 * zoom, 0 * turn, 0 * down, side.abs()
    scale, angle = spread.zoom**zoom, turn * math.radians(spread.turn)
    reach = 2 * spread.shift + (scale - 1).abs()  # a zoomed view may lie anywhere that it fits
    u, v = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=x.device) for n in (width, height))
    u, v = u * side.sign() if spread.mirror else u, v[:, None]
    cos, sin, tall = scale * angle.cos(), scale * angle.sin(), height / width
    # Much faster than `affine_grid`, whose product of thin matrices suits no processor.
    grid = x.new_empty(2, len(x), height, width)
    torch.add(cos * u + across * reach, -sin * tall * v, out=grid[0])
    torch.add(sin / tall * u + down * reach, cos * v, out=grid[1])
    # Whole pixels: interpolating would blur the fine patterns that examples are made of.
    return F.grid_sample(rows, grid.movedim(0, -1), "nearest", "border", align_corners=False).flatten(1)
