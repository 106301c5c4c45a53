"""The discrete cosine basis, in which attacks find smooth changes."""

import math

import torch
from torch import Tensor


def cosines(frequencies: Tensor, length: int) -> Tensor:
    """[..., length]: the orthonormal DCT-II vector of each frequency."""
    places = (torch.arange(length, device=frequencies.device) + 0.5) * (math.pi / length)
    waves = (frequencies[..., None] * places).cos_()
    return waves / torch.linalg.vector_norm(waves, dim=-1, keepdim=True)
