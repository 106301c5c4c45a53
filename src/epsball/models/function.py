"""A plain function from a batch to scores or labels, as a model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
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
        self.takes_numpy = False

    def feeds(self) -> Iterator[None]:
        hints = getattr(self.function, "__annotations__", {})
        numpy_first = "ndarray" in str(next(iter(hints.values()), "")).lower()
        for self.takes_numpy in (numpy_first, not numpy_first):
            yield

    def __call__(self, x: Tensor) -> Tensor:
        # A copy, since a function that normalises in place would otherwise change the search's own points.
        x = x.clone() if self.prepare is None else self.prepare(x.clone())
        output = main_output(self.function(x.detach().cpu().numpy() if self.takes_numpy else x))
        if isinstance(output, Tensor):
            return output.to(self.device)
        values = np.array(output)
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
