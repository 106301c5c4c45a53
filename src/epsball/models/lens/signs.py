"""Gradients through the signs of a binarised network. Forward passes stay exact."""

import torch
from torch import Tensor, nn

from epsball.models.lens.kinks import Swap

# The least width and its growth with the blur, as shares of a row's mean size. A small change of the input
# moves the first sign's input a little, but each value that it flips moves the later ones' by a whole step.
FIRST, LATER = (0.015, 0.12), (0.25, 0.8)


class Signs:
    """Each sign passes gradients as h / (width + |h|), whose long tails leave no unit without one."""

    def __init__(self) -> None:
        self.widths: dict[int, tuple[float, float] | None] = {}

    def __call__(self, number: int, h: Tensor, smoothing: float) -> Tensor:
        """The result of the pass's `number`th sign."""
        if isinstance(h, nn.Parameter):
            return h.detach().sign()
        if number not in self.widths:
            # Exporters write sign(sign(h) + 0.1), so as to have no zeros. The outer one hides nothing.
            binary = len(h.detach().unique()) <= 3
            self.widths[number] = None if binary else LATER if any(self.widths.values()) else FIRST
        if (shares := self.widths[number]) is None:
            return Swap.apply(h, torch.sign, lambda g, h: g)

        def backward(gradient: Tensor, h: Tensor) -> Tensor:
            size = h.abs()
            usual = size.mean(list(range(1, h.ndim)), keepdim=True)
            width = usual * (shares[0] + shares[1] * smoothing) + 1e-12
            return size.add_(width).square_().reciprocal_().mul_(width).mul_(gradient)

        return Swap.apply(h, torch.sign, backward)
