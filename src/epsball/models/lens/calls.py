"""Torch's functions by what they do, in their module, function and method forms."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

Function = Callable[..., Any]

NAMES = {
    "conv": "conv1d conv2d conv3d",
    "linear": "linear",
    "batch_norm": "batch_norm",
    "softmax": "softmax",
    "recurrent": "lstm gru rnn_tanh rnn_relu",
    "attention": "scaled_dot_product_attention",
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "relu": "relu",
    "leaky_relu": "leaky_relu",
    "clamp": "clamp clip clamp_min clamp_max hardtanh relu6",
    "max_pool": "max_pool1d max_pool2d max_pool3d",
    "round": "round floor ceil trunc",
    "sign": "sign sgn",
    "view": "view",
    "reshape": "reshape flatten",
    "leave": "numpy __array__ tolist",
    "matmul": "matmul __matmul__ mm addmm einsum",
}

KINKS = ("relu", "leaky_relu", "clamp", "tanh", "sigmoid")  # flat on one side or both
STEPS = ("round", "sign")  # flat almost everywhere

KINDS: dict[Function, str] = {
    getattr(owner, name + suffix): kind
    for kind, names in NAMES.items()
    for name in names.split()
    for suffix in ("", "_")
    for owner in (torch, F, torch.Tensor)
    if hasattr(owner, name + suffix)
}


def argument(
    args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str, default: Any = None
) -> Any:
    return args[position] if position < len(args) else kwargs.get(name, default)


def has_own_weights(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a layer's weights are parameters, rather than computed anew on each pass."""
    weight, bias = argument(args, kwargs, 1, "weight"), argument(args, kwargs, 2, "bias")
    return isinstance(weight, nn.Parameter) and isinstance(bias, nn.Parameter | None)


def with_backward(kind: str | None, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """cuDNN gives recurrent layers a backward pass only in training mode, so use that, without dropout."""
    if kind != "recurrent" or len(args) != 9 or not torch.is_grad_enabled():
        return args
    at = 5 if isinstance(args[3], bool) else 6  # where dropout is; a packed sequence has one argument more
    return args if args[at + 1] else (*args[:at], 0.0, True, *args[at + 2 :])


def in_place(function: Function, kwargs: dict[str, Any]) -> bool:
    return function.__name__.endswith("_") or bool(kwargs.get("inplace"))
