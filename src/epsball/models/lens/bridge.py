"""Gradients across preprocessing that leaves autograd: NumPy, Pillow, `detach`, a cast to integers."""

import torch
import torch.nn.functional as F
from torch import Tensor


def graft(cut: Tensor, source: Tensor) -> Tensor:
    """`cut`, differentiated as the multiple of `source` that fits it best (BPDA; Athalye et al., 2018)."""
    if cut.ndim == source.ndim == 4 and cut.shape[:2] == source.shape[:2] and cut.shape != source.shape:
        source = F.interpolate(source, cut.shape[2:], mode="bilinear", antialias=True)
    if cut.numel() != source.numel() or not cut.is_floating_point():
        return cut
    with torch.enable_grad():
        source = source.reshape(cut.shape).to(cut.dtype)
        centred = source.detach() - source.detach().mean()
        slope = (centred * cut).sum() / centred.square().sum().clamp_min(1e-20)
        return cut + slope * (source - source.detach())
