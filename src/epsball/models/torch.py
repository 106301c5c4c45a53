"""A torch module as a model."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Model


def usable_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(device)!r} cannot be used here ({error}). Try device cpu."
        ) from error


def main_output(output: Any) -> Any:
    """The class scores among what a model returns: `.logits`, a `logits` key, or the first of a tuple."""
    if isinstance(output, Mapping):
        if "logits" not in output and len(output) != 1:
            raise InputError(
                f"The model returns a dict with the keys {list(output)}. Name its class scores 'logits', "
                "or wrap it so that it returns them alone."
            )
        return output["logits"] if "logits" in output else next(iter(output.values()))
    if isinstance(output, tuple | list) and output and getattr(output[0], "ndim", 0) == 2:
        return getattr(output, "logits", output[0])
    return getattr(output, "logits", output)


class TorchModel(Model):
    access = "gradients"

    def __init__(self, module: nn.Module, card: Card, device: str | torch.device | None = None) -> None:
        floats = (each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point())
        sample = next(floats, torch.empty(0))
        self.device = sample.device if device is None else usable_device(device)
        # `to` works in place, and the user's module must stay where it is.
        self.module = module if self.device == sample.device else copy.deepcopy(module).to(self.device)
        self.dtype = sample.dtype
        self.card = card

    def __call__(self, x: Tensor) -> Tensor:
        output = main_output(self.module(x.to(self.dtype)))
        if not isinstance(output, Tensor):
            raise InputError(
                f"The model returned {type(output).__name__}. It should return a tensor of scores."
            )
        return output

    @contextmanager
    def opened(self) -> Iterator[None]:
        training = [layer for layer in self.module.modules() if layer.training]
        resting = [layer for layer in self.module.modules() if not layer.training] if training else []
        if training:
            self.module.eval()
        try:
            yield
        finally:
            for layer in training:
                layer.training = True
            for layer in resting:
                layer.training = False

    def digest(self) -> str:
        return digest_of(self.module)


def digest_of(module: nn.Module) -> str:
    digest = xxhash.xxh3_128()
    for tensor in chain(module.parameters(), module.buffers()):
        if tensor.layout is torch.strided and not tensor.is_quantized:
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
