"""A JAX function's trace, run on torch tensors so that the lens sees its ReLUs, signs and final softmax."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import torch
from jax.extend.core import Literal
from torch import Tensor

from epsball.models.jax.crossing import in_jax, to_torch
from epsball.models.jax.primitives import PRIMITIVES
from epsball.models.torch import main_output


class Trace:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.traced = lru_cache(256)(self._trace)  # a trace holds for one shape

    def _trace(self, shape: tuple[int, ...]) -> Any:
        with jax.disable_jit():  # so that the trace has no calls nested in it
            traced = jax.make_jaxpr(lambda x: main_output(self.function(x)))
            return traced(jax.ShapeDtypeStruct(shape, "float32"))

    def __call__(self, x: Tensor) -> Tensor:
        return run(self.traced(tuple(x.shape)), [x], x.device)[0]


def run(closed: Any, arguments: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    program = closed.jaxpr
    values = dict(zip(program.invars, arguments, strict=True))
    values |= {
        name: to_torch(each, device) for name, each in zip(program.constvars, closed.consts, strict=True)
    }
    makers: dict[Any, Any] = {}

    def read(name: Any) -> Tensor:
        kind = name.aval.dtype
        return to_torch(name.val, device, kind) if isinstance(name, Literal) else values[name]

    for step in program.eqns:
        given, kind = [read(name) for name in step.invars], step.primitive.name
        if kind == "div" and (softmax := _softmax(step, makers)):
            results = [torch.softmax(read(softmax[0]), softmax[1])]
        elif kind == "custom_jvp_call" and _only_clamps(step.params["call_jaxpr"]):
            results = run(step.params["call_jaxpr"], given, device)
        elif kind in PRIMITIVES and (result := PRIMITIVES[kind](*given, **step.params)) is not None:
            results = [result]
        else:
            results = in_jax(step, program, given, device)
        values.update(zip(step.outvars, results, strict=True))
        makers.update(dict.fromkeys(step.outvars, step))
    return [read(name) for name in program.outvars]


def _only_clamps(closed: Any) -> bool:
    """Whether a function with a derivative of its own is a ReLU or the like. Any other keeps its own."""
    return all(step.primitive.name in ("max", "min") for step in closed.jaxpr.eqns)


def _softmax(division: Any, makers: dict[Any, Any]) -> tuple[Any, int] | None:
    """The logits and the axis, if this step divides exponentials by their sum."""

    def made_by(name: Any, kind: str) -> Any:
        step = None if isinstance(name, Literal) else makers.get(name)
        return step if step is not None and step.primitive.name == kind else None

    top, bottom = division.invars
    powers, spread = made_by(top, "exp"), made_by(bottom, "broadcast_in_dim")
    total = powers and spread and made_by(spread.invars[0], "reduce_sum")
    if not total or total.invars[0] is not top or len(total.params["axes"]) != 1:
        return None
    return powers.invars[0], total.params["axes"][0]
