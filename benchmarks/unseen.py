"""Models and data that nothing was tuned to: a ViT, a 1-D signal and a wide table."""

import functools
import itertools

import timm
import torch
from torch import nn

from epsball.training.loop import fit

CLASSES = 6


def vit():
    sizes = {"img_size": 48, "patch_size": 8, "depth": 3, "num_classes": CLASSES, "global_pool": "avg"}
    return nn.Sequential(nn.BatchNorm2d(3), timm.create_model("vit_tiny_patch16_224", **sizes)), (3, 48, 48)


def signal():
    widths = [2, 32, 64, 64]
    stages = [
        nn.Sequential(nn.Conv1d(a, b, 9, 4, 4), nn.BatchNorm1d(b), nn.ReLU())
        for a, b in itertools.pairwise(widths)
    ]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(64 * 32, CLASSES)), (2, 2048)


def wide_table():
    layers = (
        nn.BatchNorm1d(3000),
        nn.Linear(3000, 512),
        nn.ReLU(),
        nn.Linear(512, 256),
        nn.ReLU(),
        nn.Linear(256, CLASSES),
    )
    return nn.Sequential(*layers), (3000,)


BUILDERS = {"ViT": vit, "signal": signal, "wide table": wide_table}


@functools.cache
def case(name, count):
    """The model, trained to tell noisy patterns apart, and `count` inputs that it has not seen."""
    torch.manual_seed(0)
    model, shape = BUILDERS[name]()
    patterns, y = torch.randn(CLASSES, *shape), torch.randint(CLASSES, (512 + count,))
    x = (0.5 + 0.04 * patterns[y] + 0.1 * torch.randn(len(y), *shape)).clamp(0, 1)
    fit(model, x[:512], y[:512], epochs=8, generator=torch.default_generator, batch=32, rate=3e-4)
    return model.requires_grad_(False), x[512:], y[512:]
