"""Small models whose true robustness is known, and a spy that counts what a model is asked."""

import math

import torch
from torch import nn

ORDERS = {"linf": math.inf, "l2": 2, "l1": 1, "l0": 0}
DUALS = {"linf": 1, "l2": 2, "l1": math.inf}
IMAGE, SIGNAL, TABLE = (3, 8, 10), (2, 40), (24,)


def linear_case(shape=IMAGE, classes=4, inputs=12, seed=0):
    """A linear model, and inputs so far inside the bounds that these never bind under L∞ or L2."""
    generator = torch.Generator().manual_seed(seed)
    layer = nn.utils.skip_init(nn.Linear, math.prod(shape), classes)
    layer.weight.data = torch.randn(layer.weight.shape, generator=generator)
    layer.bias.data = -0.5 * layer.weight.data.sum(1)
    model = nn.Sequential(nn.Flatten(), layer).eval()
    x = 0.4 + 0.2 * torch.rand(inputs, *shape, generator=generator)
    return model, x, model(x).argmax(1)


@torch.no_grad()
def optimum(model, x, y, norm):
    """The least distance, within [0, 1], to another class of a `linear_case` model."""
    weight, logits = model[1].weight, model(x)
    gaps = logits.gather(1, y[:, None]) - logits
    slopes = weight[None] - weight[y][:, None]
    if norm in ("linf", "l2"):
        needed = gaps / slopes.norm(p=DUALS[norm], dim=2)
    else:
        rooms = torch.where(slopes > 0, 1 - x.flatten(1)[:, None], x.flatten(1)[:, None])
        order = (slopes.abs() * (rooms if norm == "l0" else 1)).argsort(2, descending=True)
        rooms, gains = rooms.gather(2, order), (slopes.abs() * rooms).gather(2, order)
        shares = ((gaps[..., None] - gains.cumsum(2) + gains) / gains).clamp(0, 1)
        needed = shares.ceil().sum(2) if norm == "l0" else (shares * rooms).sum(2)
    return needed.scatter(1, y[:, None], math.inf).amin(1)


def conv_case(inputs=12, classes=5, seed=0, activation=nn.ReLU):
    """An untrained network with batch norm and pooling, labelled by itself, with every class in use."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8, momentum=1), activation(),
            nn.MaxPool2d(2),
            nn.Conv2d(8, 8, 3, padding=1), activation(), nn.Flatten(), nn.Linear(160, classes),
            nn.BatchNorm1d(classes, momentum=1),
        )  # fmt: skip
        x = torch.randint(256, (max(inputs, 64), *IMAGE)) / 255
    with torch.no_grad():
        model(x)
    x = x[:inputs]
    return model.eval(), x, model(x).argmax(1)


def size(examples, x, norm):
    return (torch.as_tensor(examples).double() - x.double()).flatten(1).norm(p=ORDERS[norm], dim=1)


class Spy(nn.Module):
    """Counts rows forward and backward, and keeps the range of the values that it saw."""

    def __init__(self, model):
        super().__init__()
        self.model, self.passes, self.least, self.most = model, 0, math.inf, -math.inf

    def forward(self, x):
        self.count(x)
        least, most = x.detach().aminmax()
        self.least, self.most = min(self.least, float(least)), max(self.most, float(most))
        if x.requires_grad:
            x = x + 0
            x.register_hook(self.count)
        return self.model(x)

    def count(self, rows):
        self.passes += len(rows)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)
