"""Smooth backward passes for layers whose true gradient hides the way on. Forward passes stay exact.

`width` is the blur, in the units of the layer's input.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.models.lens.calls import Function, argument

Backward = Callable[[Tensor, Tensor], Tensor]  # (the output's gradient, the input) -> the input's gradient


class Swap(torch.autograd.Function):
    """`forward(h)`, with another backward pass."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, forward: Callable[[Tensor], Tensor], backward: Backward) -> Tensor:
        ctx.save_for_backward(h)
        ctx.rule = backward
        return forward(h)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.rule(gradient, *ctx.saved_tensors), None, None


def step(gradient: Tensor, h: Tensor, width: float) -> Tensor:
    """gradient * sigmoid(h / width), in one kernel."""
    return torch.ops.aten.softplus_backward.default(gradient, h, 1 / width, 20)


def limits(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    name = function.__name__.rstrip("_")
    if name == "relu6":
        return 0.0, 6.0
    if name == "hardtanh":
        return argument(args, kwargs, 1, "min_val", -1.0), argument(args, kwargs, 2, "max_val", 1.0)
    if name == "clamp_max":
        return None, argument(args, kwargs, 1, "max")
    return argument(args, kwargs, 1, "min"), argument(args, kwargs, 2, "max")


def smooth(
    kind: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], width: float
) -> Tensor:
    """The call's exact result, never in place, with a backward pass blurred by `width`."""
    h = args[0]
    if kind == "relu":
        return Swap.apply(h, torch.relu, lambda g, h: step(g, h, width))
    if kind == "leaky_relu":
        leak = argument(args, kwargs, 1, "negative_slope", 0.01)
        return Swap.apply(h, lambda h: F.leaky_relu(h, leak), lambda g, h: step(g, h, width).lerp_(g, leak))
    if kind == "clamp":
        low, high = limits(function, args, kwargs)

        def between(g: Tensor, h: Tensor) -> Tensor:
            rise = g if low is None else step(g, h - low, width)
            return rise if high is None else rise - step(g, h - high, width)

        return Swap.apply(h, lambda h: h.clamp(low, high), between)

    def exact(h: Tensor) -> Tensor:
        return getattr(torch, function.__name__.rstrip("_"))(h, *args[1:], **kwargs)

    if kind == "round":
        return Swap.apply(h, exact, lambda g, h: g)
    # A tanh or sigmoid that is steep for the inputs it gets passes gradients as a wider one.
    height, width = (0.5, max(width, 2.0)) if kind == "sigmoid" else (1.0, max(width, 1.0))
    return Swap.apply(h, exact, lambda g, h: g * (1 - (h / width).tanh().square()) * (height / width))


def smooth_max_pool(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], share: float
) -> Tensor:
    """The maximum, with `share` of the gradient spread over the whole window."""
    h, size = args[0], argument(args, kwargs, 1, "kernel_size")
    largest = function(*args, **kwargs)
    average = getattr(F, function.__name__.replace("max", "avg"))(
        h,
        size,
        argument(args, kwargs, 2, "stride") or size,
        argument(args, kwargs, 3, "padding", 0),
        argument(args, kwargs, 5, "ceil_mode", False),
    )
    if average.shape != largest.shape:  # a dilated window, which average pooling lacks
        return largest
    blend = largest.lerp(average, share)
    return largest.detach() + (blend - blend.detach())
