"""A plain function from a batch to scores or labels, as a model."""

import sys
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card, Model, Twin
from epsball.models.shapes import in_few_sizes
from epsball.models.torch import main_output, usable_device


class FunctionModel(Model):
    access = "gradients"

    def __init__(
        self,
        function: Callable[[Any], Any],
        card: Card,
        device: str | torch.device | None = None,
        prepare: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.function, self.card, self.prepare = function, card, prepare
        self.device = usable_device(device or "cpu")
        self.takes = "torch"
        self.gives_jax = False

    def feeds(self) -> Iterator[None]:
        # As text, since a type that is imported only for a checker cannot be evaluated.
        hints = get_annotations(self.function, format=Format.STRING)
        numpy_first = "ndarray" in next(iter(hints.values()), "").lower()
        ways = ["numpy", "torch"] if numpy_first else ["torch", "numpy"]
        for self.takes in ways + ["jax"] * ("jax" in sys.modules):
            yield

    def __call__(self, x: Tensor) -> Tensor:
        # A copy, since a function that normalises in place would otherwise change the search's own points.
        x = self.prepared(x.clone())
        if self.takes == "jax" or self.gives_jax:
            # JAX compiles anew for each size of batch, so only a few sizes are used.
            return in_few_sizes(self._ask, x)
        return self._ask(x)

    def prepared(self, x: Tensor) -> Tensor:
        return x if self.prepare is None else self.prepare(x)

    def twins(self) -> Iterator[Twin]:
        if self.gives_jax:
            from epsball.models.jax import copies

            for copy in copies(self.function):
                yield self.twin(copy)

    def twin(self, copy: Callable[[Tensor], Tensor], rows: int | None = None) -> Twin:
        return Twin(lambda x: copy(self.prepared(x)), rows)

    def _ask(self, x: Tensor) -> Tensor:
        given = x if self.takes == "torch" and not self.gives_jax else x.detach().cpu().numpy()
        if self.takes == "jax":
            given = sys.modules["jax"].numpy.asarray(given)
        output = main_output(self.function(given))
        self.gives_jax = "jax" in sys.modules and isinstance(output, sys.modules["jax"].Array)
        return self.as_tensor(output)

    def as_tensor(self, output: Any) -> Tensor:
        if isinstance(output, Tensor):
            return output.to(self.device)
        values = np.array(output)
        if values.dtype.name == "bfloat16":  # JAX's, which torch cannot take from NumPy
            return torch.from_numpy(values.astype(np.float32)).to(self.device, torch.bfloat16)
        if values.dtype.kind in "USO":
            values = self._numbers(values)
        return torch.from_numpy(values).to(self.device)

    def _numbers(self, names: np.ndarray) -> np.ndarray:
        known = {name: number for number, name in enumerate(self.card.classes or ())}
        unknown = [name for name in names.flat if str(name) not in known]
        if unknown:
            raise InputError(
                f"The model returned {unknown[0]!r}, which is not a score or a known class. Return numbers, "
                "or name the classes in order with --classes (in Python, load_model(..., classes=[...]))."
            )
        return np.array([known[str(name)] for name in names.flat]).reshape(names.shape)
