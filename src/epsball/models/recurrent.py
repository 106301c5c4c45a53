"""torch's recurrent kernels, for a graph that was exported with another size of batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def run_recurrent(
    kind: str,
    x: Tensor,
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    *,
    biased: bool,
    layers: int,
    two_way: bool,
    batch_first: bool,
) -> Any:
    """The output at every step, then each part of the last state."""
    rows = x.shape[0 if batch_first else 1]

    def fitted(part: Tensor) -> Tensor:
        # The kernels do not check this size, and write out of bounds where it is too small.
        return part if part.shape[1] == rows else part[:, :1].repeat(1, rows, 1)

    first = fitted(state) if isinstance(state, Tensor) else list(map(fitted, state))
    # cuDNN has a backward pass only in training mode, which changes nothing where there is no dropout.
    return getattr(torch, kind)(x, first, weights, biased, layers, 0.0, True, two_way, batch_first)
