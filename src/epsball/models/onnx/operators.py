"""Operators that onnx2torch lacks, under a domain of their own so that its table stays as it is."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from onnx2torch.node_converters.registry import add_converter
from onnx2torch.utils.common import OperationConverterResult, onnx_mapping_from_node
from torch import Tensor, nn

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
    "Scaler": lambda x, offset=(0,), scale=(1,): (x - x.new_tensor(offset)) * x.new_tensor(scale),
    "ZipMap": lambda x, **_: x,
    "QuantizeLinear": quantise,
    "DequantizeLinear": lambda x, scale, zero=0, **_: (x.float() - zero) * scale,
}


class Operator(nn.Module):
    def __init__(self, kind: str, attributes: dict[str, Any]) -> None:
        super().__init__()
        self.kind, self.attributes = kind, attributes

    def forward(self, *inputs: Tensor) -> Tensor:
        return MISSING[self.kind](*inputs, **self.attributes)


def converter(node: Any, graph: Any) -> OperationConverterResult:
    operator = Operator(node.operation_type, dict(node.attributes))
    return OperationConverterResult(operator, onnx_mapping_from_node(node))


for kind in MISSING:
    add_converter(kind, 1, DOMAIN)(converter)
