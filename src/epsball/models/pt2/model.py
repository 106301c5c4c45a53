"""A program that `torch.export.save` wrote (.pt2)."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from epsball.core.errors import InputError
from epsball.core.model import Card, Twin
from epsball.models.function import FunctionModel
from epsball.models.lens.calls import KINDS, argument
from epsball.models.preprocessing import Normalise
from epsball.models.pt2.archive import UNGUARDED, read_program
from epsball.models.recurrent import RECURRENT, run_recurrent
from epsball.models.shapes import in_pieces, shaped, with_channels
from epsball.models.torch import digest_of, main_output, usable_device


class ExportedModel(FunctionModel):
    """The program gives the verdict as it is. The search runs a copy that the lens can read."""

    fewest: int  # rows in a batch
    most: float

    def __init__(self, path: Path, card: Card, device: torch.device | None, trust: bool) -> None:
        self.path, self.trust, program = path.absolute(), trust, read_program(path, trust)
        nodes = list(program.graph.nodes)
        inputs = [node.meta["val"] for node in nodes if node.name in program.graph_signature.user_inputs]
        if len(program.graph_signature.user_inputs) != 1 or not inputs[0].is_floating_point():
            raise InputError(f"{path} does not take one batch of floats. Export a model that does.")
        if any(_name(node) == "batch_norm" and node.args[5] for node in nodes):
            raise InputError(
                f"{path} was exported in training mode, so each answer depends on the rest of the batch. "
                "Call model.eval(), and export it again."
            )
        batch, *row = inputs[0].shape
        self.dtype, self.row = inputs[0].dtype, [side if isinstance(side, int) else None for side in row]
        self.batch = batch if isinstance(batch, int) else None
        sizes = None if self.batch else program.range_constraints[batch.node.expr]
        self.fewest, self.most = (batch, batch) if sizes is None else (int(sizes.lower), float(sizes.upper))
        home = usable_device(device or inputs[0].device)
        if home != inputs[0].device:
            from torch.export.passes import move_to_device_pass

            program = move_to_device_pass(program, home)
        self.module = program.module(**UNGUARDED)
        super().__init__(self._run, with_channels(card, self.row), home, Normalise.of(card.preprocessing))

    def __reduce__(self) -> tuple[Any, ...]:
        """A program cannot be pickled, so a worker opens the file again."""
        return ExportedModel, (self.path, self.card, self.device, self.trust)

    def feeds(self) -> Iterator[None]:
        yield

    def _run(self, x: Tensor) -> Tensor:
        size = int(min(max(len(x), self.fewest), self.most))
        return in_pieces(lambda rows: main_output(self.module(rows)), self._given(x.detach()), size)

    def _given(self, x: Tensor) -> Tensor:
        return shaped(x, self.row).to(self.dtype)

    def twins(self) -> Iterator[Twin]:
        for free, rows in [(self.batch, None)] + [(None, self.batch)] * bool(self.batch):
            yield self.twin(self._readable(free), rows)

    def _readable(self, free: int | None) -> Any:
        """The graph in torch's ordinary functions, without its checks on the input."""
        graph = copy.deepcopy(self.module.graph)
        varying = set(graph.find_nodes(op="placeholder"))
        for node in list(graph.nodes):
            if _name(node).startswith("_assert"):
                graph.erase_node(node)
            elif varying.intersection(node.all_input_nodes):
                varying.add(node)
                _retarget(node, free)
        module = fx.GraphModule(self.module, graph)
        module._in_spec, module._out_spec = self.module._in_spec, self.module._out_spec
        return lambda x: main_output(module(self._given(x)))

    def digest(self) -> str:
        return digest_of(self.module)


def _name(node: fx.Node) -> str:
    """Of the ATen operator that the node calls, if it calls one."""
    return node.target.__name__.partition(".")[0] if getattr(node.target, "namespace", "") == "aten" else ""  # type: ignore[union-attr]


def _retarget(node: fx.Node, free: int | None) -> None:
    name, args = _name(node), node.args
    if name in ("view", "_unsafe_view", "reshape") and isinstance(args[1], list):
        shape = list(node.meta["val"].shape)
        holds_batch = free and math.prod(shape) > 0 and shape and shape[0] % free == 0
        node.target, node.args = torch.reshape, (args[0], [-1, *shape[1:]] if holds_batch else args[1])
    elif name == "batch_norm":
        x, weight, bias, mean, variance, *_ = args
        node.target, node.args = F.batch_norm, (x, mean, variance, weight, bias, False, 0.0, args[7])
    elif name in ("softmax", "_softmax"):
        node.target, node.args = torch.softmax, (args[0], argument(args, dict(node.kwargs), 1, "dim"))
    elif name in RECURRENT and isinstance(args[3], bool):  # else the sequences are packed
        node.target, node.args = run_recurrent, (name, *args[:3])
        node.kwargs = {"biased": args[3], "layers": args[4], "two_way": args[7], "batch_first": args[8]}
    elif (function := getattr(torch, name, None) or getattr(F, name, None)) in KINDS:
        node.target = function
