"""Operators that onnx2torch lacks, under a domain of their own so that its table stays as it is."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from onnx2torch.node_converters.registry import add_converter
from onnx2torch.utils.common import OperationConverterResult, onnx_mapping_from_node
from torch import Tensor, nn

from epsball.models.recurrent import run_recurrent

DOMAIN = "epsball"


def quantise(x: Tensor, scale: Tensor, zero: Tensor | None = None, **_: Any) -> Tensor:
    """The whole numbers as floats, so that a gradient can be passed through."""
    ends = torch.iinfo(torch.uint8 if zero is None else zero.dtype)
    return ((x / scale).round() + (0 if zero is None else zero)).clamp(ends.min, ends.max)


MISSING: dict[str, Callable[..., Tensor]] = {
    "Gelu": lambda x, approximate="none": F.gelu(x, approximate=approximate),
    "Mish": F.mish,
    "GreaterOrEqual": torch.ge,
    "LessOrEqual": torch.le,
    "GlobalMaxPool": lambda x: x.amax(tuple(range(2, x.ndim)), keepdim=True),
    "LpNormalization": lambda x, axis=-1, p=2: F.normalize(x, p, axis),
    "Scaler": lambda x, offset=(0,), scale=(1,): (x - x.new_tensor(offset)) * x.new_tensor(scale),
    "ZipMap": lambda x, **_: x,
    "QuantizeLinear": quantise,
    "DequantizeLinear": lambda x, scale, zero=0, **_: (x.float() - zero) * scale,
}
GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}  # where ONNX keeps each of torch's gates
KINDS = (*MISSING, *GATES)


class Operator(nn.Module):
    def __init__(self, kind: str, attributes: dict[str, Any]) -> None:
        super().__init__()
        self.kind, self.attributes = kind, attributes

    def forward(self, *inputs: Tensor) -> Tensor:
        return MISSING[self.kind](*inputs, **self.attributes)


class Recurrent(Operator):
    """With the standard activations, on sequences of one length. The engine's check turns down others."""

    def forward(  # type: ignore[override]
        self,
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None = None,
        lengths: Tensor | None = None,
        h: Tensor | None = None,
        c: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        ways, _, width = r.shape
        parts = (w, r) if b is None else (w, r, *b.chunk(2, 1))
        weights = [
            part[way].unflatten(0, (-1, width))[GATES[self.kind]].flatten(0, 1)
            for way in range(ways)
            for part in parts
        ]
        h, c = (x.new_zeros(ways, 1, width) if each is None else each for each in (h, c))
        steps, *last = run_recurrent(
            self.kind.lower(),
            x,
            (h, c) if self.kind == "LSTM" else h,
            weights,
            biased=b is not None,
            layers=1,
            two_way=ways == 2,
            batch_first=False,
        )
        return steps.unflatten(2, (ways, width)).transpose(1, 2), *last


def converter(node: Any, graph: Any) -> OperationConverterResult:
    kind = node.operation_type
    operator = (Recurrent if kind in GATES else Operator)(kind, dict(node.attributes))
    return OperationConverterResult(operator, onnx_mapping_from_node(node))


for kind in KINDS:
    add_converter(kind, 1, DOMAIN)(converter)
