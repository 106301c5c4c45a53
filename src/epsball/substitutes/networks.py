"""The copy's default architectures: small, since a few thousand answers cannot fill a large one."""

import math

import torch
from torch import Tensor, nn

from epsball.attacks.parts.views import is_picture, is_signal

HIDDEN = 128
LONG = 256  # samples, from which a layer shortens a signal fourfold, as it does a picture
SPIKE = 0.3  # of a column's values at its median, as in counts that are mostly 0


class Standardise(nn.Module):
    """By channel, with the mean and spread of the outsider's own rows."""

    mean: Tensor
    spread: Tensor

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        spread, mean = torch.std_mean(rows, (0, *range(2, rows.ndim)), correction=0, keepdim=True)
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread.masked_fill(spread == 0, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread


class Columns(nn.Module):
    """A record's numbers with their long tails drawn in, then its categories as one-hot values.

    `categories` gives each column's count of them, and 0 for a number. A missing number reads as the median.
    With `spikes`, a number that is often at its median gets a second value, for whether it has left it.
    """

    numbers: Tensor
    middle: Tensor
    step: Tensor
    spiked: Tensor
    owners: Tensor
    codes: Tensor

    def __init__(self, rows: Tensor, categories: list[int], spikes: bool) -> None:
        super().__init__()
        counts = torch.tensor(categories, device=rows.device)
        numbers = (counts == 0).nonzero()[:, 0]
        middle = rows[:, numbers].nanmedian(0).values.nan_to_num(0)
        away = (rows[:, numbers] - middle).abs()
        step = away.masked_fill(away == 0, torch.nan).nanmedian(0).values
        owners = torch.repeat_interleave(counts)
        spiked = ((away == 0).float().mean(0) > SPIKE) & (away > step).any(0) & spikes
        self.register_buffer("spiked", spiked.nonzero()[:, 0])
        self.register_buffer("numbers", numbers)
        self.register_buffer("middle", middle.float())
        self.register_buffer("step", step.nan_to_num(float(step.nanmedian().nan_to_num(1))).float())
        self.register_buffer("owners", owners)
        self.register_buffer("codes", torch.cat([torch.arange(count) for count in categories]).to(self.step))

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1).float()
        away = ((x.index_select(1, self.numbers) - self.middle) / self.step).nan_to_num(0)
        categories = (x.index_select(1, self.owners) == self.codes).float()
        return torch.cat([asinh(away), categories, 0.7 * (20 * away.index_select(1, self.spiked)).tanh()], 1)


def asinh(x: Tensor) -> Tensor:
    """Torch's own takes one value at a time on a CPU, and cost a wide table more than its network did."""
    sign = torch.ones_like(x).copysign(x.detach())  # never 0, so that the slope at 0 is 1
    return sign * (sign * x + x.hypot(sign)).log()


def has_neighbours(shape: tuple[int, ...]) -> bool:
    return is_picture(shape) or is_signal(shape)


def default_network(shape: tuple[int, ...], classes: int) -> nn.Module:
    return convolutional(shape, classes) if has_neighbours(shape) else perceptron(shape, classes)


def perceptron(shape: tuple[int, ...], classes: int, width: int = 256, kink: type = nn.SiLU) -> nn.Module:
    hidden = [nn.Linear(math.prod(shape), width), kink(), nn.Linear(width, width), kink()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, classes))


class Flat(nn.Module):
    """Channels last, as the values lie in memory. Any other order costs a slow copy each way."""

    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1).flatten(1)


def convolutional(shape: tuple[int, ...], classes: int) -> nn.Module:
    """Strided convolutions, for as long as the input is large. Batch norm made examples carry over less."""
    flat = len(shape) == 2
    channels, *sides = shape
    layers: list[nn.Module] = []
    while len(layers) < 4 or math.prod(sides) > 64:
        width, size = min(HIDDEN, 16 << len(layers) // 2), 9 if flat else 5
        stride = 4 if flat and sides[0] >= LONG else 2
        conv = (nn.Conv1d if flat else nn.Conv2d)(channels, width, size, stride, size // 2)
        if not flat:  # `to` would leave a weight with one channel as it is, and torch goes by its strides
            conv.weight.data = torch.empty_like(conv.weight, memory_format=torch.channels_last).copy_(
                conv.weight.data
            )
        layers += [conv, nn.ReLU()]
        channels, sides = width, [math.ceil(side / stride) for side in sides]
    head = [Flat(), nn.Linear(channels * math.prod(sides), HIDDEN), nn.ReLU()]
    return nn.Sequential(*layers, *head, nn.Linear(HIDDEN, classes))
