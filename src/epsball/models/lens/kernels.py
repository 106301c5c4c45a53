"""Faster routes through some layers on a CPU. Each gives the same values as torch's own."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LANES = 16  # channels that a convolution computes at once, whether or not they are all wanted
WIDE_VECTORS = torch.backends.cpu.get_cpu_capability() == "AVX512"
SLOW_MKL = WIDE_VECTORS and torch.cpu.get_capabilities().get("sse4a", False)  # which only AMD has
MOST_TOKENS = 1024  # beyond this, attention's weights are too many to keep
WORDS = {4: torch.int32, 8: torch.int64, 16: torch.complex128}


@dataclass(frozen=True)
class Transpose:
    """A convolution's backward pass as a forward one, whose channels are a square of input pixels.

    With few channels or a stride, the usual backward pass leaves most lanes empty, and costs more than
    all the rest of a small network.
    """

    kernel: Tensor
    side: int  # of the square
    stride: int  # of the original
    before: int  # places that the kernel reaches back
    shift: int  # pixels by which the squares start before the input does
    channels: int

    @staticmethod
    def suits(x: Tensor, weight: Tensor, options: tuple[Any, ...]) -> bool:
        if not (x.requires_grad and x.is_cpu and x.ndim == weight.ndim == 4 and len(options) == 4):
            return False
        if not all(isinstance(pair, tuple) and len(set(pair)) == 1 for pair in options[:3]):
            return False
        (stride, *_), (padding, *_), (dilation, *_), groups = options
        plain = dilation == groups == 1 and padding < weight.shape[2] == weight.shape[3]
        inner = WIDE_VECTORS and stride == 2 and x.shape[1] <= 48  # with fewer lanes, torch's own is quicker
        return plain and (x.shape[1] <= 4 or inner) and stride <= 4

    @classmethod
    def of(cls, weight: Tensor, stride: int, padding: int) -> Transpose:
        _, channels, size, _ = weight.shape
        side = stride * max(1, math.isqrt(LANES // channels) // stride)

        def reach(shift: int) -> tuple[int, int]:
            return (size - 1 - padding + shift) // stride, (side - 1 + padding - shift) // stride

        shift = 0 if channels <= 4 else min(range(stride), key=lambda shift: sum(reach(shift)))
        before, after = reach(shift)
        taps = torch.arange(side)[:, None] + padding - shift - stride * torch.arange(-before, after + 1)
        taps = taps.masked_fill((taps < 0) | (taps >= size), size)  # `size` is a row of zeros
        kernel = F.pad(weight, (0, 1, 0, 1))[:, :, taps][..., taps]
        # An image's gradient goes on channels first, and an inner layer's channels last.
        kernel = kernel.permute(*((1, 2, 4) if channels <= 4 else (2, 4, 1)), 0, 3, 5).flatten(0, 2)
        return cls(
            kernel.contiguous(memory_format=torch.channels_last), side, stride, before, shift, channels
        )

    def __call__(self, gradient: Tensor, height: int, width: int) -> Tensor:
        side, shift, hop = self.side, self.shift, self.side // self.stride
        rows, columns = math.ceil((height + shift) / side), math.ceil((width + shift) / side)
        short = max((rows - 1) * hop - gradient.shape[2], (columns - 1) * hop - gradient.shape[3])
        # Padding is the same on both sides, so whole squares are added in front and dropped again.
        extra = math.ceil(max(0, short + self.kernel.shape[2] - 2 * self.before) / hop)
        squares = F.conv2d(gradient, self.kernel, None, hop, self.before + extra * hop).permute(0, 2, 3, 1)
        squares = squares.contiguous()[:, extra : extra + rows, extra : extra + columns]
        if self.channels > 4:
            pixels = squares.unflatten(3, (side, -1)).transpose(2, 3).contiguous()
            pixels = pixels.view(len(gradient), rows * side, columns * side, -1).permute(0, 3, 1, 2)
        else:
            # Moving a square's row as one wide number makes the copy several times as fast.
            word = WORDS.get(side * squares.element_size())
            words = (squares.view(word) if word else squares).unflatten(3, (self.channels, side, -1))
            pixels = (
                words.permute(0, 3, 1, 4, 2, 5)
                .contiguous()
                .view(len(gradient), self.channels, rows * side, -1)
            )
            pixels = pixels.view(squares.dtype)
        return pixels[:, :, shift : shift + height, shift : shift + width]


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: int, back: Transpose
    ) -> Tensor:
        ctx.given = (back, x.shape[2:], x.dtype)
        return F.conv2d(x.to(weight.dtype), weight, bias, back.stride, padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        back, size, dtype = ctx.given
        return back(gradient, *size).to(dtype), None, None, None, None


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    """In bfloat16, two plain products take a third of the time of torch's fused kernel."""
    if (
        attn_mask is not None
        or dropout_p
        or is_causal
        or options.get("enable_gqa")
        or key.shape[-2] > MOST_TOKENS
    ):
        return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)
    return (query * (options.get("scale") or query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value


def patches(x: Tensor, weight: Tensor, options: tuple[Any, ...]) -> Tensor | None:
    """The windows of a convolution whose large kernel tiles an image, which makes it a linear layer."""
    if not (x.is_cpu and x.ndim == weight.ndim == 4 and weight.shape[2] > 4):
        return None
    height, width = size = weight.shape[2:]
    if options != (size, (0, 0), (1, 1), 1) or x.shape[2] % height or x.shape[3] % width:
        return None
    return x.unflatten(3, (-1, width)).unflatten(2, (-1, height)).permute(0, 2, 4, 1, 3, 5).flatten(3)


class Linear(torch.autograd.Function):
    """Through oneDNN. Torch's default, MKL, has half its speed on AMD processors with AVX-512."""

    @staticmethod
    def suits(x: Tensor, weight: Tensor) -> bool:
        large = x.numel() * len(weight) > 2e6 and x.numel() >= 16 * weight.shape[1]
        plain = x.is_cpu and x.dtype == weight.dtype == torch.float32
        return SLOW_MKL and large and plain and ONEDNN_LINEAR is not None

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: Tensor) -> Tensor:
        ctx.transposed = transposed
        # Detached, since it may be a view, which the next layer could not then change in place.
        return ONEDNN_LINEAR(x.contiguous(), weight, bias, "none", [], "").detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return ONEDNN_LINEAR(gradient.contiguous(), ctx.transposed, None, "none", [], ""), None, None, None


ONEDNN_LINEAR: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)  # absent from builds without oneDNN
