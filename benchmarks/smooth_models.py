"""Robust networks without a ReLU, trained on the zoo's digits."""

from functools import partial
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
    def __init__(self, inputs, outputs, stride=2):
        super().__init__()
        self.enter = nn.Sequential(nn.BatchNorm2d(inputs), nn.SiLU())
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.SiLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)

    def forward(self, x):
        x = self.enter(x)
        return self.body(x) + self.shortcut(x)


def wide_resnet(stride=2, blocks=((16, 32), (32, 64))):
    """Pre-activation blocks with SiLU, as in RobustBench's leading models."""
    width = blocks[-1][1]
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, stride, 1, bias=False),
        *(WideBlock(*block) for block in blocks),
        nn.BatchNorm2d(width),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(width, 10),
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


WRN_16_4 = ((16, 64, 1), (64, 64, 1), (64, 128), (128, 128, 1), (128, 256), (256, 256, 1))
ARCHITECTURES = {  # and their epochs
    "mnist_silu_wrn": (wide_resnet, 3),
    "mnist_vit": (VisionTransformer, 6),
    "mnist_wrn": (partial(wide_resnet, 1, WRN_16_4), 2),  # for a GPU
}


def adversarial_loss(model, x, y, progress):
    radius = TRAINING_RADIUS * min(1.0, 2.5 * progress)
    low, high = (x - radius).clamp_min(0), (x + radius).clamp_max(1)
    point = low + (high - low) * torch.rand_like(x)
    for rate in (1.0, 0.5):
        (gradient,) = torch.autograd.grad(F.cross_entropy(model(point.requires_grad_()), y), point)
        point = (point.detach() + rate * radius * gradient.sign()).clamp(low, high)
    return F.cross_entropy(model(point), y)


def trained(name, zoo, device):
    """The named network, trained on first use and kept in the benchmarks' cache."""
    build, epochs = ARCHITECTURES[name]
    torch.manual_seed(0)
    model, path = build().to(device), CACHE / f"{name}.safetensors"
    if not path.exists():
        digits = np.load(zoo / "data/mnist_train.npz")
        x, y = torch.from_numpy(digits["x"]).float() / 255, torch.from_numpy(digits["y"]).long()
        fit(
            model,
            x.to(device),
            y.to(device),
            epochs=epochs,
            generator=torch.default_generator,
            objective=adversarial_loss,
            rate=5e-3,
        )
        CACHE.mkdir(exist_ok=True)
        save_file(model.state_dict(), path)
    model.load_state_dict(load_file(path))
    return model.eval()
