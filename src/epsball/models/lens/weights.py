"""A convolution or linear layer made cheap: batch norm folded in, channels last, no weight gradients."""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.models.lens.calls import Function
from epsball.models.lens.kernels import Convolution, Linear, Transpose, patches


def in_one_row(name: str, value: Any) -> Any:
    """A 1-D convolution's option as a 2-D one's."""
    if name == "groups" or isinstance(value, str):
        return value
    return (int(name != "padding"), value if isinstance(value, int) else value[0])


class Layer:
    """A linear layer with several `channels` gets its input flattened channels last."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        norm: tuple[Any, ...] | None,
        dtype: torch.dtype,
        channels: int,
    ) -> None:
        with torch.no_grad():
            if norm is not None:
                mean, variance, gain, shift, eps = norm
                scale = (variance.float() + eps).rsqrt() * (1 if gain is None else gain)
                weight = weight * scale.view(-1, *[1] * (weight.ndim - 1))
                bias = ((0 if bias is None else bias) - mean) * scale + (0 if shift is None else shift)
        self.weight = weight.detach().to(dtype)
        if channels > 1:
            self.weight = self.weight.unflatten(1, (channels, -1)).mT.flatten(1)
        if weight.ndim == 3:  # a signal can go channels last only as an image of one row
            self.weight = self.weight.unsqueeze(2)
        if self.weight.ndim == 4:
            # Not `contiguous`: with one channel that keeps the old strides, by which torch picks the layout.
            self.weight = torch.empty_like(self.weight, memory_format=torch.channels_last).copy_(self.weight)
        self.bias = None if bias is None else bias.detach().to(dtype)
        self.transposes: dict[tuple[int, int], Transpose] = {}

    @cached_property
    def transposed(self) -> Tensor:
        return self.weight.T.contiguous()

    @cached_property
    def as_linear(self) -> Layer:
        return Layer(self.weight.flatten(1), self.bias, None, self.weight.dtype, 1)

    def __call__(
        self, function: Function, x: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Tensor:
        if function is F.linear and Linear.suits(x, self.weight):
            return Linear.apply(x, self.weight, self.bias, self.transposed)
        if function is F.conv1d:
            given = dict(zip(("stride", "padding", "dilation", "groups"), args, strict=False)) | kwargs
            options = {name: in_one_row(name, value) for name, value in given.items()}
            return F.conv2d(x.unsqueeze(-2), self.weight, self.bias, **options).squeeze(-2)
        if (windows := patches(x, self.weight, args)) is not None:
            return self.as_linear(F.linear, windows, (), {}).permute(0, 3, 1, 2)
        if Transpose.suits(x, self.weight, args):
            stride, padding = key = (args[0][0], args[1][0])
            if key not in self.transposes:
                self.transposes[key] = Transpose.of(self.weight, stride, padding)
            return Convolution.apply(x, self.weight, self.bias, padding, self.transposes[key])
        return function(x, self.weight, self.bias, *args, **kwargs)
