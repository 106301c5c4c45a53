"""Using a model without leaving a trace on it, or on the process."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from epsball.core.model import Model
from epsball.engine.hardware import repeatable
from epsball.models import generators


@contextmanager
def borrowed(model: Model, seed: int) -> Iterator[None]:
    """The model, ready for use whatever modes the caller is in. All is put back afterwards."""
    # glibc gives large freed blocks back to the system, so each pass would fault its pages in anew.
    # Freeing one of nearly 32 MiB raises the size from which it does so (see mallopt(3)).
    torch.empty(31 << 20, dtype=torch.uint8)
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        repeatable(),
        generators.PrivateGenerators(seed, model.device),
        model.opened(),
    ):
        yield
