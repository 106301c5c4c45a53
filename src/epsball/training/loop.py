"""The one training loop."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

# (model, inputs, answers, share of training done) -> the loss to lower
Objective = Callable[[nn.Module, Tensor, Tensor, float], Tensor]


def cross_entropy(model: nn.Module, x: Tensor, y: Tensor, progress: float) -> Tensor:
    return nn.functional.cross_entropy(model(x), y)


def fit(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    epochs: int,
    generator: torch.Generator,
    objective: Objective = cross_entropy,
    batch: int = 64,
    rate: float = 3e-3,
    decay: float = 0.01,
) -> nn.Module:
    """Train `model` in place with AdamW under a triangular rate, and return it in eval mode."""
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=decay, fused=True)
    total = epochs * math.ceil(len(x) / batch)
    orders = (torch.randperm(len(x), generator=generator, device=generator.device) for _ in range(epochs))
    model.train()
    with torch.enable_grad():
        for step, rows in enumerate(rows for order in orders for rows in order.split(batch)):
            progress = (step + 0.5) / total
            optimiser.param_groups[0]["lr"] = rate * min(progress / 0.2, (1 - progress) / 0.8)
            loss = objective(model, x[rows], y[rows], progress)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return model.eval()
