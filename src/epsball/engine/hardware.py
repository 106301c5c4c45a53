"""What a job asks of a device: the same sums each time, cheap arithmetic, and no waiting for it."""

from collections import Counter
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


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN accepts bfloat16 on any AVX-512 processor, but emulates it, slowly, without these instructions.
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def has_tf32(device: torch.device, kinds: Counter[str]) -> bool:
    """Whether float32 layers of these kinds keep only three digits, as cuDNN's do by default."""
    if device.type != "cuda" or not has_bfloat16(device):  # the same cards have both
        return False
    settings = [torch.backends.cuda.matmul]
    settings += [each for kind, each in (("conv", _cudnn().conv), ("recurrent", _cudnn().rnn)) if kinds[kind]]
    return any(each.fp32_precision == "tf32" for each in settings)


def whole_float32(device: torch.device, wanted: bool = True) -> AbstractContextManager[None]:
    """Without TF32, a GPU's answers agree with a CPU's, and are the same in any batch."""
    return _without_tf32() if wanted and device.type == "cuda" else nullcontext()


@contextmanager
def _without_tf32() -> Iterator[None]:
    cudnn = _cudnn()
    settings = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn
    before = [each.fp32_precision for each in settings]
    if older := before[1:] == ["tf32", "tf32"]:  # torch refuses to read this switch if the others disagree
        cudnn.allow_tf32 = False
    for each in settings:
        each.fp32_precision = "ieee"
    try:
        yield
    finally:
        if older:
            cudnn.allow_tf32 = True
        for each, value in zip(settings, before, strict=True):
            each.fp32_precision = value


def _cudnn() -> Any:
    return torch.backends.cudnn  # its settings are made as it is imported, so they have no types


def bfloat16(device: torch.device, wanted: bool) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if wanted else nullcontext()


def sent(rows: Tensor, device: torch.device) -> Tensor:
    """From the CPU. A copy out of unpinned memory would wait for all the work that a GPU has queued."""
    return (rows.pin_memory() if device.type == "cuda" else rows).to(device, non_blocking=True)
