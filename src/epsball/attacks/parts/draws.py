"""Random draws from the search's own generator."""

import torch
from torch import Tensor


def uniform(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.rand(shape, generator=generator, device=generator.device)


def gaussian(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)


def signs(generator: torch.Generator, *shape: int) -> Tensor:
    return uniform(generator, *shape).round_().mul_(2).sub_(1)


def subsets(generator: torch.Generator, rows: int, among: int, count: int) -> Tensor:
    """[rows, count] distinct numbers below `among`."""
    return uniform(generator, rows, among).topk(min(count, among), sorted=False).indices
