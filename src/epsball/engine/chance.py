"""The global random generators, which only a user's model draws from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

# ruff: noqa: NPY002


def _torch_generators(device: torch.device) -> list[torch.Generator]:
    on_gpu = [torch.cuda.default_generators[device.index or 0]] if device.type == "cuda" else []
    return [torch.default_generator, *on_gpu]


def position(device: torch.device) -> tuple[Any, ...]:
    """A value that changes whenever anything draws."""
    legacy: Any = np.random.get_state()
    states = [generator.get_state().numpy().tobytes() for generator in _torch_generators(device)]
    return random.getstate(), legacy[1].tobytes(), legacy[2], *states


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make a random model repeatable, and put the generators back afterwards."""
    generators = _torch_generators(device)
    python, numpy, states = (
        random.getstate(),
        np.random.get_state(),
        [each.get_state() for each in generators],
    )
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in generators:
        generator.manual_seed(seed % 2**63)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def generator_for(seed: int, block: int, device: torch.device) -> torch.Generator:
    """The search's own randomness."""
    return torch.Generator(device).manual_seed(
        int(np.random.SeedSequence([seed, block]).generate_state(1)[0])
    )
