"""How step sizes fall over a run, whose progress is a [rows, 1] column that goes from 0 towards 1."""

import math

import torch
from torch import Tensor

from epsball.core.runs import Runs

TAPERED = 0.25  # the last share of a run
HASTE = 4.0


def cosine(first: float, last: float, progress: Tensor) -> Tensor:
    return (progress * math.pi).cos_().mul_((first - last) / 2).add_((first + last) / 2)


def taper(progress: Tensor) -> Tensor:
    """1, and then falling to 1/50. Moves across the boundary that shrink so end as a bisection would."""
    return torch.pow(0.02, ((progress - 1) / TAPERED + 1).clamp_min_(0))


def hastened(runs: Runs, progress: Tensor, crossed: Tensor) -> Tensor:
    """Progress after a step. A run that keeps crossing the boundary has converged at this step size, so a
    crossing counts for more (after Kesten, 1958), though not at first, while large steps still explore.
    """
    return progress + (1 + HASTE * progress * crossed) / runs.horizon
