"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

# (model, inputs, answers, share of training done) -> the loss to lower
Objective = Callable[[nn.Module, Tensor, Tensor, float], Tensor]


def cross_entropy(model: nn.Module, x: Tensor, y: Tensor, progress: float) -> Tensor:
    return nn.functional.cross_entropy(model(x), y)


class Loop:
    """Shuffled batches under a triangular rate. It can be saved after any update, and go on from there."""

    def __init__(
        self,
        model: nn.Module,
        x: Tensor,
        y: Tensor,
        optimiser: torch.optim.Optimizer,
        objective: Objective,
        *,
        epochs: int,
        batch: int,
        generator: torch.Generator,
    ) -> None:
        self.model, self.x, self.y = model, x, y
        self.optimiser, self.objective, self.generator = optimiser, objective, generator
        self.peaks = [group["lr"] for group in optimiser.param_groups]
        self.per_epoch = math.ceil(len(x) / batch)
        self.step, self.total = 0, epochs * self.per_epoch
        self.order = torch.zeros(0, dtype=torch.long)

    def updates(self) -> Iterator[Tensor]:
        """Train, and give the loss after each update."""
        self.model.train()
        while self.step < self.total:
            place = self.step % self.per_epoch
            if place == 0:
                order = torch.randperm(len(self.x), generator=self.generator, device=self.generator.device)
                self.order = order.to(self.x.device)
            # Batches of equal size: a last one of a single row would break batch norm.
            start, stop = (end * len(self.x) // self.per_epoch for end in (place, place + 1))
            rows, progress = self.order[start:stop], (self.step + 0.5) / self.total
            for group, peak in zip(self.optimiser.param_groups, self.peaks, strict=True):
                group["lr"] = peak * min(progress / 0.2, (1 - progress) / 0.8)
            with torch.enable_grad():
                loss = self.objective(self.model, self.x[rows], self.y[rows], progress)
                self.optimiser.zero_grad()
                loss.backward()
            self.optimiser.step()
            self.step += 1
            yield loss.detach()

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "order": self.order,
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "generator": self.generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.order = state["step"], state["order"]
        self.model.load_state_dict(state["model"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.generator.set_state(state["generator"])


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
    loop = Loop(model, x, y, optimiser, objective, epochs=epochs, batch=batch, generator=generator)
    for _ in loop.updates():
        pass
    return model.eval()
