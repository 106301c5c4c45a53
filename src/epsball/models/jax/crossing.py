"""Between JAX and torch: values, and the steps of a trace that JAX runs and differentiates itself."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun
from torch import Tensor


def to_torch(value: Any, device: torch.device, dtype: Any = None) -> Any:
    if not isinstance(value, jax.Array):
        return torch.from_numpy(np.array(value, dtype or jax.dtypes.result_type(value))).to(device)
    if jnp.issubdtype(value.dtype, jax.dtypes.prng_key):  # torch has no such type, and only JAX uses it
        return value
    return torch.from_dlpack(value).to(device)


def to_jax(value: Any, dtype: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    value = value.detach().cpu()
    return jnp.asarray((value.float() if value.dtype == torch.bfloat16 else value).numpy(), dtype)


def in_jax(step: Any, program: Jaxpr, given: list[Tensor], device: torch.device) -> list[Tensor]:
    named = {
        name: value for name, value in zip(step.invars, given, strict=True) if not isinstance(name, Literal)
    }
    names = list(named)
    alone = Jaxpr([], names, step.outvars, [step], step.effects, program.debug_info.with_unknown_names())
    types = [name.aval.dtype for name in names]
    return through_jax(jaxpr_as_fun(ClosedJaxpr(alone, [])), list(named.values()), types, device)


def through_jax(function: Any, given: list[Tensor], types: list[Any], device: torch.device) -> list[Tensor]:
    arrays = [to_jax(value, dtype) for value, dtype in zip(given, types, strict=True)]
    tracked = [at for at, value in enumerate(given) if getattr(value, "requires_grad", False)]
    if not tracked:
        return [to_torch(each, device) for each in function(*arrays)]

    def of_tracked(*varied: Any) -> Any:
        changed = dict(zip(tracked, varied, strict=True))
        return function(*(changed.get(at, array) for at, array in enumerate(arrays)))

    outputs, back = jax.vjp(of_tracked, *(arrays[at] for at in tracked))
    return list(Pullback.apply(outputs, back, *(given[at] for at in tracked)))


class Pullback(torch.autograd.Function):
    """JAX's outputs as tensors, whose gradients go back through JAX."""

    @staticmethod
    def forward(ctx: Any, outputs: list[Any], back: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.outputs, ctx.back, ctx.device = outputs, back, inputs[0].device
        return tuple(to_torch(each, ctx.device) for each in outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        cotangents = [
            to_jax(gradient, output.dtype)
            if jnp.issubdtype(output.dtype, jnp.floating)
            else np.zeros(output.shape, jax.dtypes.float0)
            for gradient, output in zip(gradients, ctx.outputs, strict=True)
        ]
        # A copy, since the search changes gradients in place and JAX's arrays must not change.
        return None, None, *(to_torch(each, ctx.device).clone() for each in ctx.back(cotangents))
