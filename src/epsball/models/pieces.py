"""Calling a model that takes batches of certain sizes only."""

from collections.abc import Callable

import torch
from torch import Tensor

from epsball.core.outputs import columns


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
