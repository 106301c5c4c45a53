"""An ONNX graph as a torch module, through onnx2torch. The engine checks the outcome against ONNX Runtime."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx2torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from torch import nn

from epsball.models.generators import PrivateGenerators
from epsball.models.onnx import operators

NEWEST = 17  # the last version of the operators that onnx2torch knows


def convert(path: Path, output: str, free: int | None) -> nn.Module:
    """The part of the graph that makes `output`. `free` is a fixed batch size to do away with."""
    model = onnx.load(path)
    _keep_only(model.graph, output)
    _fold_constants(model)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    _spell_padding(model.graph)
    if free is not None:
        _free_batch(model.graph, free)
    _downgrade(model)
    with warnings.catch_warnings(action="ignore"), PrivateGenerators():  # its layers draw first weights
        try:
            return onnx2torch.convert(model).eval()
        except NotImplementedError as error:
            if lacking := re.search(r"operation_type='(\w+)'", str(error)):
                raise NotImplementedError(f"onnx2torch lacks the operator {lacking[1]}") from error
            raise


def _replace(items: Any, kept: list[Any]) -> None:
    del items[:]
    items.extend(kept)


def _keep_only(graph: onnx.GraphProto, output: str) -> None:
    needed, nodes = {output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    _replace(graph.node, nodes[::-1])
    _replace(graph.output, [each for each in graph.output if each.name == output])


def _fold_constants(model: onnx.ModelProto) -> None:
    """onnx2torch wants weights as initializers, and exporters pass them through Identity, Cast and more."""
    graph, versions = model.graph, {each.domain: each.version for each in model.opset_import}
    known, nodes = {each.name: each for each in graph.initializer}, []
    for node in graph.node:
        names = [name for name in node.input if name]
        fixed = node.op_type == "Constant" or (names and all(name in known for name in names))
        if not fixed or node.domain or any(each.HasField("g") for each in node.attribute):
            nodes.append(node)
            continue
        given = {name: numpy_helper.to_array(known[name]) for name in names}
        ends = [[helper.make_empty_tensor_value_info(name) for name in side] for side in (given, node.output)]
        alone = helper.make_graph([node], "constant", ends[0], ends[1])
        # Of some operators the reference implements only recent versions, which extend the earlier ones.
        opsets = versions | {"": max(versions[""], 19)} if "Quantize" in node.op_type.title() else versions
        values: Any = ReferenceEvaluator(alone, opsets=opsets).run(None, given)
        for name, value in zip(node.output, values, strict=True):
            known[name] = numpy_helper.from_array(np.asarray(value), name)
            graph.initializer.append(known[name])
    _replace(graph.node, nodes)
    model.ir_version = max(model.ir_version, 4)  # before that, every initializer had to be an input too


def _shapes(graph: onnx.GraphProto) -> dict[str, list[int]]:
    """With 0 for a side of unknown length."""
    return {
        each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
        for each in (*graph.input, *graph.value_info, *graph.output)
    } | {each.name: list(each.dims) for each in graph.initializer}


def _spell_padding(graph: onnx.GraphProto) -> None:
    """Write "same" padding as numbers, which is all that onnx2torch reads."""
    shapes = _shapes(graph)
    for node in graph.node:
        given = {each.name: each for each in node.attribute}
        rule = given["auto_pad"].s if "auto_pad" in given else b""
        if node.op_type not in ("Conv", "MaxPool", "AveragePool") or not rule.startswith(b"SAME"):
            continue
        kernel = given["kernel_shape"].ints if "kernel_shape" in given else shapes[node.input[1]][2:]
        strides, gaps = (np.array(given[key].ints if key in given else 1) for key in ("strides", "dilations"))
        sides = np.array(shapes.get(node.input[0], [])[2:] or 0)
        if ((sides == 0) & (strides > 1)).any():  # the padding then depends on the input
            continue
        total = (-sides % strides + (np.array(kernel) - 1) * gaps + 1 - strides).clip(0)
        before = total // 2 if rule == b"SAME_UPPER" else total - total // 2
        pads = helper.make_attribute("pads", [*before.tolist(), *(total - before).tolist()])
        _replace(node.attribute, [pads, *(given[key] for key in given.keys() - {"auto_pad", "pads"})])


def _free_batch(graph: onnx.GraphProto, batch: int) -> None:
    """Let each Reshape to a constant shape work out its first axis, where that holds the batch."""
    constants = {each.name for each in graph.initializer}
    shapes = _shapes(graph)
    for node in graph.node:
        shape = shapes.get(node.output[0])
        constant = node.op_type == "Reshape" and node.input[-1] in constants
        if constant and shape and all(shape) and shape[0] % batch == 0:
            node.input[1] = f"{node.output[0]}/free shape"
            graph.initializer.append(numpy_helper.from_array(np.array([-1, *shape[1:]]), node.input[1]))


def _downgrade(model: onnx.ModelProto) -> None:
    """Spell the nodes as version 17 did. ONNX's own converter lacks most steps down from later ones."""
    standard = next(each for each in model.opset_import if not each.domain)
    constants = {each.name: each for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in operators.KINDS and node.domain in ("", "ai.onnx.ml"):
            node.domain = operators.DOMAIN
        reduces = node.op_type.startswith("Reduce") and node.op_type != "ReduceSum"
        if reduces and len(node.input) == 2 and (axes := node.input.pop()):
            values = numpy_helper.to_array(constants[axes]).tolist()
            node.attribute.append(helper.make_attribute("axes", values))
        if node.op_type == "Reshape":  # `allowzero` matters to empty tensors only
            _replace(node.attribute, [each for each in node.attribute if each.name != "allowzero"])
        if node.op_type in operators.GATES and len(node.output) == 1:  # its module returns a tuple
            node.output.append(f"{node.output[0]}/last")
        while node.input and not node.input[-1]:
            node.input.pop()
    standard.version = min(standard.version, NEWEST)
    model.opset_import.append(helper.make_opsetid(operators.DOMAIN, 1))
    for each in model.graph.input:  # bytes arrive as whole floats, which can carry a gradient
        if each.name not in constants and each.type.tensor_type.elem_type == onnx.TensorProto.UINT8:
            each.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
