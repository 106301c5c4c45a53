"""Running the user's code without disturbing the global random generators."""

import random
from typing import Any

import numpy as np
import torch


class PrivateGenerators:
    """Inside `with`, Python's, NumPy's and torch's global generators follow a seeded stream of their own.

    Entering again carries on where the stream left off.
    """

    def __init__(self, seed: int = 0) -> None:
        self._aside: tuple[Any, Any, Any] = (
            random.Random(seed).getstate(),
            np.random.RandomState(seed % 2**32).get_state(),
            torch.Generator().manual_seed(seed).get_state(),
        )

    def _swap(self) -> None:
        python, numpy, tensors = self._aside
        self._aside = (random.getstate(), np.random.get_state(), torch.get_rng_state())  # noqa: NPY002
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(tensors)

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *error: object) -> None:
        self._swap()
