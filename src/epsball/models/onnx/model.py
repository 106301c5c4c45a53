"""An ONNX file as a model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Twin
from epsball.models.function import FunctionModel
from epsball.models.preprocessing import Normalise
from epsball.models.shapes import Shape, in_pieces, shaped, with_channels
from epsball.models.wording import explaining, need, some

TYPES = {
    "tensor(float)": torch.float32,
    "tensor(double)": torch.float64,
    "tensor(float16)": torch.float16,
    "tensor(uint8)": torch.uint8,
}


class OnnxModel(FunctionModel):
    batch: int | None
    row: Shape | None

    def __init__(self, path: Path, card: Card, device: torch.device | None = None) -> None:
        self.path, self.session = path, _session(path)
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in TYPES:
            raise InputError(
                f"{path} takes {some(f'{each.name}: {each.type}' for each in inputs)}, and epsball gives one "
                "tensor of floats or bytes. Name a function that feeds the rest, as file.py:name."
            )
        self.input, self.dtype = inputs[0].name, TYPES[inputs[0].type]
        sides = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
        self.batch, self.row = (sides[0], sides[1:]) if sides else (None, None)
        self.output = min(self.session.get_outputs(), key=_unlike_scores).name
        if self.dtype == torch.uint8 and card.preprocessing.scale == 1 and len(self.row or ()) == 3:
            card = replace(card, preprocessing=replace(card.preprocessing, scale=255.0))
        super().__init__(self._run, with_channels(card, self.row), device, Normalise.of(card.preprocessing))

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot be pickled, so a worker opens the file again."""
        return vars(self) | {"session": None, "path": self.path.absolute()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, session=_session(state["path"]))

    def feeds(self) -> Iterator[None]:
        yield

    def _run(self, x: Tensor) -> Tensor:
        x = shaped(x.detach().cpu(), self.row)
        x = x.round().clamp(0, 255) if self.dtype == torch.uint8 else x
        return in_pieces(self._once, x.to(self.dtype), self.batch)

    def _once(self, x: Tensor) -> Tensor:
        (output,) = self.session.run([self.output], {self.input: x.contiguous().numpy()})
        if isinstance(output, list):  # scikit-learn's exporter gives a dictionary of scores for each row
            output = np.array([list(row.values()) for row in output], np.float32)
        return self.as_tensor(output)

    def twins(self) -> Iterator[Twin]:
        yield self.twin(self._converted(self._batched))
        if self.batch is not None:
            yield self.twin(self._converted(self._convert(None)), self.batch)

    def notes(self) -> Iterator[tuple[str, str]]:
        if len(outputs := self.session.get_outputs()) > 1:
            names = some(each.name for each in outputs)
            yield (
                "onnx-output",
                f"The graph has the outputs {names}. Its classes were read from {self.output}.",
            )

    @cached_property
    def _batched(self) -> nn.Module:
        return self._convert(self.batch)

    def _convert(self, free: int | None) -> nn.Module:
        need("onnx2torch", "onnx")
        from epsball.models.onnx.conversion import convert

        return convert(self.path, self.output, free).to(self.device)

    def _converted(self, module: nn.Module) -> Any:
        if self.dtype == torch.uint8:
            return lambda x: module(shaped(x, self.row).round())
        return lambda x: module(shaped(x, self.row).to(self.dtype))

    def digest(self) -> str:
        digest = xxhash.xxh3_128()
        graph = need("onnx", "onnx").load(self.path).graph  # with any weights that lie in other files
        for part in (*graph.node, *graph.initializer):
            digest.update(part.SerializeToString(deterministic=True))
        return digest.hexdigest()


def _session(path: Path) -> Any:
    need("onnx", "onnx")
    runtime = need("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    options.intra_op_num_threads = torch.get_num_threads()
    # Its idle threads would otherwise spin on the cores that the search needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    mend = "Check that the file is whole, and that any file of external weights lies beside it."
    with explaining(f"ONNX Runtime cannot load {path}", mend):
        return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _unlike_scores(output: Any) -> tuple[bool, ...]:
    """Sorts a graph's outputs: scores before labels, then by a telling name, then in their own order."""
    scores = "float" in output.type or "double" in output.type
    named = any(word in output.name.lower() for word in ("logit", "prob", "score"))
    return not scores, not named, len(output.shape) > 2
