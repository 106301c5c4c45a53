"""Running the user's code without disturbing the global random generators."""

import random
from functools import lru_cache
from typing import Any

import numpy as np
import torch

# ruff: noqa: NPY002

CPU = torch.device("cpu")


def _torch_generators(device: torch.device) -> list[torch.Generator]:
    on_gpu = [torch.cuda.default_generators[device.index or 0]] if device.type == "cuda" else []
    return [torch.default_generator, *on_gpu]


def position(device: torch.device) -> tuple[Any, ...]:
    """A value that changes whenever anything draws."""
    legacy: Any = np.random.get_state()
    states = [generator.get_state().numpy().tobytes() for generator in _torch_generators(device)]
    return random.getstate(), legacy[1].tobytes(), legacy[2], *states


@lru_cache(maxsize=4)
def _seeded(seed: int, device: torch.device) -> tuple[Any, Any, Any]:
    return (
        random.Random(seed).getstate(),
        np.random.RandomState(seed % 2**32).get_state(),
        [
            torch.Generator(each.device).manual_seed(seed % 2**63).get_state()
            for each in _torch_generators(device)
        ],
    )


class PrivateGenerators:
    """Inside `with`, Python's, NumPy's and torch's global generators follow a seeded stream of their own.

    Entering again carries on where the stream left off.
    """

    def __init__(self, seed: int = 0, device: torch.device = CPU) -> None:
        self._generators = _torch_generators(device)
        self._aside = _seeded(seed, device)

    def _swap(self) -> None:
        python, numpy, tensors = self._aside
        self._aside = (
            random.getstate(),
            np.random.get_state(),
            [each.get_state() for each in self._generators],
        )
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, state in zip(self._generators, tensors, strict=True):
            generator.set_state(state)

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *error: object) -> None:
        self._swap()


def seed_for(seed: int, part: int) -> int:
    """An independent seed for one block or share of a job."""
    return int(np.random.SeedSequence([seed, part]).generate_state(1)[0])


def generator_for(seed: int, block: int, device: torch.device) -> torch.Generator:
    """The search's own randomness."""
    return torch.Generator(device).manual_seed(seed_for(seed, block))
