"""What training asks of a device: the same sums each time, cheap arithmetic, and no waiting for it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor


@contextmanager
def repeatable() -> Iterator[None]:
    """Left to choose, cuDNN takes backward passes that add up in another order on each run."""
    cudnn = torch.backends.cudnn
    before, (cudnn.deterministic, cudnn.benchmark) = (cudnn.deterministic, cudnn.benchmark), (True, False)
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def bfloat16(device: torch.device, wanted: bool) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if wanted else nullcontext()


def sent(rows: Tensor, device: torch.device) -> Tensor:
    """From the CPU. A copy out of unpinned memory would wait for all the work that a GPU has queued."""
    return (rows.pin_memory() if device.type == "cuda" else rows).to(device, non_blocking=True)
