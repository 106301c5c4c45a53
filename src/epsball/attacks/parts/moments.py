"""Adam (Kingma and Ba, 2015), for attacks that descend an objective of their own."""

import math

import torch
from torch import Tensor

MEAN_DECAY, SQUARE_DECAY = 0.9, 0.999


def adam_descent(
    x: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, rate: Tensor, step: int
) -> Tensor:
    """`x` after step number `step`, counted from 0. The two running averages are updated in place."""
    mean.lerp_(gradient, 1 - MEAN_DECAY)
    square.mul_(SQUARE_DECAY).addcmul_(gradient, gradient, value=1 - SQUARE_DECAY)
    unbiased = math.sqrt(1 - SQUARE_DECAY ** (step + 1)) / (1 - MEAN_DECAY ** (step + 1))
    return torch.addcdiv(x, mean, square.add(1e-20).sqrt_().div_(rate), value=-unbiased)
