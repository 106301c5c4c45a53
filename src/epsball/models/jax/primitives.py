"""JAX's primitives in torch: those that the lens must see, and the common ones, which JAX would compile anew
for every size of batch. Each takes its primitive's parameters, and returns None to leave a case to JAX.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

SAME = "add sub mul neg abs exp expm1 log log1p sqrt rsqrt square erf erfc tanh sign floor ceil"
SAME += " gt ge lt le eq ne"


def plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *values, **_: function(*values)


def maximum(a: Tensor, b: Tensor, **_: Any) -> Tensor:
    h, limit = (a, b) if b.ndim == 0 else (b, a)
    if limit.ndim or limit.requires_grad or not math.isfinite(limit):
        return torch.maximum(a, b)
    return h.relu() if limit == 0 else h.clamp_min(limit.item())


def minimum(a: Tensor, b: Tensor, **_: Any) -> Tensor:
    h, limit = (a, b) if b.ndim == 0 else (b, a)
    return torch.minimum(a, b) if limit.ndim or limit.requires_grad else h.clamp_max(limit.item())


def select(which: Tensor, *cases: Tensor) -> Tensor | None:
    return torch.where(which, cases[1], cases[0]) if which.dtype == torch.bool and len(cases) == 2 else None


def broadcast(
    x: Tensor, *, shape: tuple[int, ...], broadcast_dimensions: tuple[int, ...], **_: Any
) -> Tensor:
    sides = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return x.reshape([sides.get(axis, 1) for axis in range(len(shape))]).expand(shape)


def reshape(x: Tensor, *, new_sizes: tuple[int, ...], dimensions: Any, **_: Any) -> Tensor:
    return (x if dimensions is None else x.permute(dimensions)).reshape(new_sizes)


def dot(a: Tensor, b: Tensor, *, dimension_numbers: Any, **_: Any) -> Tensor:
    (ours, theirs), (our_batch, their_batch) = dimension_numbers
    b = b.to(a.dtype)
    if b.ndim == 2 and (tuple(ours), tuple(theirs), tuple(our_batch)) == ((a.ndim - 1,), (0,), ()):
        return F.linear(a, b.T)
    shared = dict(zip((*theirs, *their_batch), (*ours, *our_batch), strict=True))
    left, right = list(range(a.ndim)), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    return torch.einsum(
        a, left, b, right, [*our_batch, *(n for n in left + right if n not in shared.values())]
    )


def padded(x: Tensor, pairs: Any, value: float = 0.0) -> Tensor:
    amounts = [int(amount) for pair in reversed(pairs) for amount in pair]
    return F.pad(x, amounts, value=value) if any(amounts) else x


def convolve(x: Tensor, kernel: Tensor, *, dimension_numbers: Any, padding: Any, **p: Any) -> Tensor | None:
    if set(p["lhs_dilation"]) != {1} or p["batch_group_count"] != 1 or x.ndim > 5:
        return None
    x, kernel = x.permute(dimension_numbers.lhs_spec), kernel.permute(dimension_numbers.rhs_spec)
    even = all(before == after >= 0 for before, after in padding)
    result = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3](
        x if even else padded(x, padding),
        kernel,
        None,
        p["window_strides"],
        tuple(int(before) * even for before, _ in padding),
        p["rhs_dilation"],
        p["feature_group_count"],
    )
    return result.permute(np.argsort(dimension_numbers.out_spec).tolist())


def pooling(pool: Callable[..., Tensor], outside: float) -> Callable[..., Tensor | None]:
    def pooled(x: Tensor, *, window_dimensions: Any, window_strides: Any, padding: Any, **p: Any) -> Any:
        axes = [axis for axis in range(x.ndim) if window_dimensions[axis] * window_strides[axis] > 1]
        if x.ndim != 4 or len(axes) != 2 or {*p["base_dilation"], *p["window_dilation"]} != {1}:
            return None
        sizes, strides = ([each[axis] for axis in axes] for each in (window_dimensions, window_strides))
        return pool(padded(x, padding, outside).movedim(axes, (2, 3)), sizes, strides).movedim((2, 3), axes)

    return pooled


def rounded(x: Tensor, *, rounding_method: Any) -> Tensor:
    """Halves go to the even side or, as `lax.round` has it, away from zero."""
    if rounding_method.name == "TO_NEAREST_EVEN":
        return x.round()
    return torch.where(x < 0, (x - 0.5).ceil(), (x + 0.5).floor())


PRIMITIVES: dict[str, Callable[..., Tensor | None]] = {
    **{name: plain(getattr(torch, name)) for name in SAME.split()},
    "div": lambda a, b, **_: a / b if a.is_floating_point() else None,
    "logistic": plain(torch.sigmoid),
    "stop_gradient": plain(Tensor.detach),
    "integer_pow": lambda x, *, y: x**y,
    "max": maximum,
    "min": minimum,
    "round": rounded,
    "select_n": select,
    "convert_element_type": lambda x, *, new_dtype, **_: x.to(getattr(torch, new_dtype.name)),
    "broadcast_in_dim": broadcast,
    "reshape": reshape,
    "transpose": lambda x, *, permutation: x.permute(permutation),
    "squeeze": lambda x, *, dimensions: x.squeeze(dimensions),
    "concatenate": lambda *parts, dimension: torch.cat(parts, dimension),
    "reduce_sum": lambda x, *, axes, **_: x.sum(axes) if axes else x,
    "reduce_max": lambda x, *, axes, **_: x.amax(axes) if axes else x,
    "dot_general": dot,
    "conv_general_dilated": convolve,
    "reduce_window_max": pooling(F.max_pool2d, -math.inf),
    "reduce_window_sum": pooling(partial(F.avg_pool2d, divisor_override=1), 0.0),
}
