"""Cheaper convolutions and linear layers: batch norm folded in, channels last, no weight gradients."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LANES = 16  # channels that a CPU's convolution computes at once, whether or not they are all wanted


@dataclass
class Layer:
    weight: Tensor
    bias: Tensor | None
    transposes: dict[tuple[int, ...], tuple[Tensor, int, int]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, weight: Tensor, bias: Tensor | None, norm: tuple[Any, ...] | None, dtype: torch.dtype
    ) -> "Layer":
        with torch.no_grad():
            if norm is not None:
                mean, variance, gain, shift, eps = norm
                scale = (variance.float() + eps).rsqrt() * (1 if gain is None else gain)
                weight = weight * scale.view(-1, *[1] * (weight.ndim - 1))
                bias = ((0 if bias is None else bias) - mean) * scale + (0 if shift is None else shift)
            layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
            weight = weight.detach().to(dtype, memory_format=layout)
            return cls(weight, None if bias is None else bias.detach().to(dtype))

    def transposed(self, stride: int, padding: int) -> tuple[Tensor, int, int]:
        """A kernel that gives the input's gradient for a square of pixels at once, the square's side,
        and how many places before a square's own the kernel starts."""
        if (stride, padding) not in self.transposes:
            _, channels, size, _ = self.weight.shape
            side = stride * max(1, math.isqrt(LANES // channels) // stride)
            before, after = (size - 1 - padding) // stride, (side - 1 + padding) // stride
            taps = torch.arange(side)[:, None] + padding - stride * torch.arange(-before, after + 1)
            taps = taps.masked_fill((taps < 0) | (taps >= size), size)  # `size` is a row of zeros
            kernel = F.pad(self.weight, (0, 1, 0, 1))[:, :, taps][..., taps]
            kernel = (
                kernel.permute(1, 2, 4, 0, 3, 5).flatten(0, 2).contiguous(memory_format=torch.channels_last)
            )
            self.transposes[stride, padding] = (kernel, side, before)
        return self.transposes[stride, padding]


class Stem(torch.autograd.Function):
    """A convolution of an image's few channels.

    Its usual backward pass fills 1 or 3 of 16 lanes, and costs more than the rest of a small network.
    Computing a square of pixels as channels fills them all.
    """

    @staticmethod
    def suits(x: Tensor, weight: Tensor, options: tuple[Any, ...]) -> bool:
        if not (x.requires_grad and x.is_cpu and x.ndim == weight.ndim == 4 and x.shape[1] <= 4):
            return False
        if len(options) != 4 or not all(
            isinstance(pair, tuple) and len(set(pair)) == 1 for pair in options[:3]
        ):
            return False
        stride, padding, dilation, groups = options
        return (
            dilation[0] == groups == 1
            and max(stride[0], padding[0] + 1) <= weight.shape[2] == weight.shape[3]
        )

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Layer, stride: int, padding: int) -> Tensor:
        ctx.given = (layer, stride, padding, x.shape[2:], x.dtype)
        x = x.to(layer.weight.dtype, memory_format=torch.channels_last)
        if x.shape[1] == 1:  # both layouts at once, and torch tells them apart by this stride alone
            x = x.permute(0, 2, 3, 1).flatten(1).view(len(x), *x.shape[2:], 1).permute(0, 3, 1, 2)
        return F.conv2d(x, layer.weight, layer.bias, stride, padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        layer, stride, padding, (height, width), dtype = ctx.given
        kernel, side, before = layer.transposed(stride, padding)
        hop, (rows, columns) = side // stride, (math.ceil(height / side), math.ceil(width / side))
        short = max((rows - 1) * hop - gradient.shape[2], (columns - 1) * hop - gradient.shape[3])
        # Padding is the same on both sides, so whole squares are added in front and dropped again.
        extra = math.ceil(max(0, short + kernel.shape[2] - 2 * before) / hop)
        squares = F.conv2d(gradient, kernel, None, hop, before + extra * hop)
        squares = squares[:, :, extra : extra + rows, extra : extra + columns].unflatten(1, (-1, side, side))
        pixels = gradient.new_empty((len(gradient), squares.shape[1], rows, side, columns, side), dtype=dtype)
        pixels.copy_(squares.permute(0, 1, 4, 2, 5, 3))
        return pixels.flatten(4).flatten(2, 3)[:, :, :height, :width], None, None, None
