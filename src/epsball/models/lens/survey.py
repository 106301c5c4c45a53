"""One watched pass of the model as it is, to learn what it is made of."""

from collections import Counter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from epsball.models.lens.calls import KINDS, KINKS, Function, argument, has_own_weights, with_backward


class Survey(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.kinds: Counter[str] = Counter()
        self.activations = 0.0  # values that the weighted layers put out, per row
        self.products = 0.0  # their multiplications, per row
        self.weights = 0
        self.head: Tensor | None = None  # the last weighted layer
        self.folds: dict[int, tuple[Any, ...]] = {}  # by a weight's id: the batch norm that follows it
        self.flats: set[tuple[str, int]] = set()  # calls that flatten an image for one linear layer alone
        self.final: tuple[str, int] | None = None  # the softmax or sigmoid call that makes the output
        self._uses: Counter[int] = Counter()
        self._convolved: dict[int, tuple[Tensor, Tensor]] = {}  # holds the outputs, so their ids stay theirs
        self._normed: list[tuple[int, tuple[Any, ...]]] = []
        self._flattened: dict[int, tuple[Tensor, tuple[str, int]]] = {}
        self._fed: list[int] = []  # those of them that went to a linear layer
        self._squashed: tuple[str, int, Tensor] | None = None

    def __torch_function__(
        self, function: Function, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        kind = KINDS.get(function)
        result = function(*with_backward(kind, args), **kwargs)
        if not isinstance(result, Tensor | tuple) or isinstance(result, torch.Size):
            return result
        for value in (*args, *kwargs.values()):
            for each in value if isinstance(value, list | tuple) else (value,):
                if isinstance(each, Tensor):
                    self._uses[id(each)] += 1
        if kind == "recurrent":
            self.kinds[kind] += 1
        if kind is None or not isinstance(result, Tensor):
            return result
        self.kinds[kind] += 1
        if kind in ("conv", "linear"):
            weight = self.head = argument(args, kwargs, 1, "weight")
            self.activations += result.numel()
            self.products += result.numel() * weight.numel() / len(weight)
            self.weights += weight.numel()
            if kind == "conv" and isinstance(weight, nn.Parameter):
                self._convolved[id(result)] = (result, weight)
                self._uses[id(result)] = 0
            elif (
                kind == "linear" and args and id(args[0]) in self._flattened and has_own_weights(args, kwargs)
            ):
                self._fed.append(id(args[0]))
        elif kind in ("view", "reshape") and args and args[0].ndim == 4:
            if result.shape == (len(args[0]), args[0].shape[1:].numel()):
                self._flattened[id(result)] = (result, (kind, self.kinds[kind]))
                self._uses[id(result)] = 0
        elif function is F.batch_norm and id(args[0]) in self._convolved and not kwargs["training"]:
            self._normed.append((id(args[0]), (*args[1:3], kwargs["weight"], kwargs["bias"], kwargs["eps"])))
        elif kind in ("softmax", "sigmoid"):
            self._squashed = (kind, self.kinds[kind], result)
        return result

    @property
    def has_kinks(self) -> bool:
        """Whether smoothing the backward pass would change it."""
        return sum(self.kinds[kind] for kind in (*KINKS, "sign", "max_pool")) > (
            self.final is not None and self.final[0] == "sigmoid"
        )

    def close(self, output: Tensor) -> None:
        """Draw conclusions, given what the model returned."""
        self.activations /= len(output)
        self.products /= len(output)
        for made, norm in self._normed:
            weight = self._convolved[made][1]
            if self._uses[made] == self._uses[id(weight)] == self._uses[id(norm[0])] == 1:
                self.folds[id(weight)] = norm
        self.flats = {self._flattened[each][1] for each in self._fed if self._uses[each] == 1}
        if self._squashed is not None:
            kind, number, result = self._squashed
            if result.numel() == output.numel() and torch.equal(
                result.to(output).flatten(), output.flatten()
            ):
                self.final = (kind, number)
        self._convolved.clear()
        self._flattened.clear()
        self._squashed = None
