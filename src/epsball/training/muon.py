"""Muon (Jordan et al., 2024): momentum, with each weight matrix's step made orthogonal.

Adversarial training is badly conditioned, and with this gets in a few epochs to where Adam needs dozens.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from epsball.engine.hardware import has_bfloat16

MOMENTUM = 0.9
VECTOR_SIZE = 0.15  # the usual size of a bias, or of a gain's distance from 1


def orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1, by five Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / x.norm().clamp_min(1e-20)).to(torch.bfloat16 if has_bfloat16(x.device) else x.dtype)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


def usual_size(weight: Tensor) -> float:
    if weight.ndim < 2:
        return VECTOR_SIZE
    return max(float(weight.detach().square().mean().sqrt()), weight[0].numel() ** -0.5)


class Muon(torch.optim.Optimizer):
    """A step moves each tensor by `rate` times its usual size, so that one rate suits many networks."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, decay: float = 0.01) -> None:
        groups = [{"params": [each], "size": usual_size(each)} for each in parameters]
        super().__init__(groups, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (weight,) = group["params"]
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            if weight.ndim < 2:
                move = ahead / ahead.square().mean().sqrt().clamp_min(1e-20)
            else:
                matrix = ahead.reshape(len(ahead), -1)
                move = orthogonal(matrix).reshape(weight.shape) * max(matrix.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["decay"])
            weight.add_(move, alpha=-group["lr"] * group["size"])
