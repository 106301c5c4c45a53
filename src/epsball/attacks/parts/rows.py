"""Arithmetic that treats each run of a batch by itself."""

import torch
from torch import Tensor


def where(rows: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`torch.where` for a [rows, 1] mask and finite values, several times as fast on a CPU."""
    return torch.lerp(other, chosen, rows.to(other.dtype))


def dot(first: Tensor, second: Tensor) -> Tensor:
    """[rows, 1]."""
    return (first * second).sum(1, keepdim=True)
