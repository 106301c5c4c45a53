"""Two robust networks without a ReLU, trained on the zoo's digits for the strength benchmark."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import nn

from epsball.training.loop import fit

CACHE = Path(__file__).parent / ".cache"
TRAINING_RADIUS = 0.2


class WideBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.enter = nn.Sequential(nn.BatchNorm2d(inputs), nn.SiLU())
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.SiLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, 2, bias=False)

    def forward(self, x):
        x = self.enter(x)
        return self.body(x) + self.shortcut(x)


def wide_resnet():
    """Pre-activation blocks with SiLU, as in RobustBench's leading models, at a small size."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, 2, 1, bias=False),
        WideBlock(16, 32),
        WideBlock(32, 64),
        nn.BatchNorm2d(64),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


class VisionTransformer(nn.Module):
    def __init__(self, width=48):
        super().__init__()
        self.patches = nn.Conv2d(1, width, 7, 7)
        self.position = nn.Parameter(torch.randn(16, width) * 0.2)
        settings = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, 3, 2 * width, **settings) for _ in range(2))
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 10))

    def forward(self, x):
        return self.head(self.layers(self.patches(x).flatten(2).transpose(1, 2) + self.position).mean(1))


ARCHITECTURES = {"mnist_silu_wrn": (wide_resnet, 3), "mnist_vit": (VisionTransformer, 6)}


def adversarial_loss(model, x, y, progress):
    radius = TRAINING_RADIUS * min(1.0, 2.5 * progress)
    low, high = (x - radius).clamp_min(0), (x + radius).clamp_max(1)
    point = low + (high - low) * torch.rand_like(x)
    for rate in (1.0, 0.5):
        (gradient,) = torch.autograd.grad(F.cross_entropy(model(point.requires_grad_()), y), point)
        point = (point.detach() + rate * radius * gradient.sign()).clamp(low, high)
    return F.cross_entropy(model(point), y)


def trained(name, zoo):
    """The named network, trained on first use and kept in the benchmarks' cache."""
    build, epochs = ARCHITECTURES[name]
    torch.manual_seed(0)
    model, path = build(), CACHE / f"{name}.safetensors"
    if not path.exists():
        digits = np.load(zoo / "data/mnist_train.npz")
        x, y = torch.from_numpy(digits["x"]).float() / 255, torch.from_numpy(digits["y"]).long()
        fit(
            model,
            x,
            y,
            epochs=epochs,
            generator=torch.default_generator,
            objective=adversarial_loss,
            rate=5e-3,
        )
        CACHE.mkdir(exist_ok=True)
        save_file(model.state_dict(), path)
    model.load_state_dict(load_file(path))
    return model.eval()
