"""The four norms, on flat rows.

A change is a [rows, values] tensor, and a per-row number is a [rows, 1] column. `below` (<= 0) and
`above` (>= 0) say how far each value may move before it leaves the bounds.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from epsball.core.errors import InputError

TINY = 1e-30


def room(direction: Tensor, below: Tensor, above: Tensor) -> Tensor:
    """How far each value may move the way that `direction` points; 0 where that is 0."""
    sign = direction.sign()
    return torch.maximum(sign * above, sign * below)  # several times as fast as `where` on a CPU


def unit(vector: Tensor) -> Tensor:
    """Rows scaled to length 1; zero rows stay zero."""
    return vector / torch.linalg.vector_norm(vector, dim=-1, keepdim=True).clamp_min(TINY)


def total(values: Tensor) -> Tensor:
    return values.sum(-1, keepdim=True)


def water_level(slope: Tensor, cap: Tensor, wanted: Tensor, rounds: int) -> Tensor:
    """The level t at which sum(min(t * slope, cap)) reaches `wanted`, never overestimated.

    The sum is concave in t, so Newton's method from 0 climbs to it without a sort.
    """
    level = wanted / total(slope).clamp_min(TINY)
    for _ in range(rounds):
        taken = (level * slope).clamp_max_(cap)
        missing = (wanted - total(taken)).clamp_min_(0)
        rate = total(torch.sub(cap, taken, out=taken).sign_().mul_(slope))
        level = level + torch.where(rate > 0, missing / rate, 0)
        if bool(((missing <= 1e-3 * wanted) | (rate == 0)).all()):
            break
    return level.clamp_max(1e30)


def fill_best(worth: Tensor, gains: Tensor, wanted: Tensor) -> Tensor:
    """The share of each item to take, best `worth` first, for the `gains` to add up to `wanted`."""
    count = 32
    while True:  # few items are needed as a rule, and a short top-k is far cheaper than a sort
        order = worth.topk(min(count, worth.shape[-1])).indices
        taken = gains.gather(-1, order)
        reached = taken.cumsum(-1)
        if count >= worth.shape[-1] or bool((reached[..., -1:] >= wanted).all()):
            share = ((wanted - reached + taken) / taken.clamp_min(TINY)).clamp_(0, 1)
            return torch.zeros_like(worth).scatter_(-1, order, share)
        count *= 6


class Norm(ABC):
    name: ClassVar[str]

    @abstractmethod
    def size(self, change: Tensor) -> Tensor:
        """The norm of each row, without the last axis."""

    @abstractmethod
    def dual(self, gradient: Tensor) -> Tensor:
        """The most that a change of size 1 adds to a linear function, bounds aside."""

    def steepest(self, gradient: Tensor) -> Tensor:
        """The direction of a gradient step, of size 1 under L∞ and L2."""
        return unit(gradient)

    @abstractmethod
    def project(self, change: Tensor, radius: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """The nearest change that is within `radius` and the bounds."""

    @abstractmethod
    def reach(self, gradient: Tensor, gain: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """The smallest change within the bounds for which gradient · change >= gain.

        Where none exists, the change that gains most.
        """

    def random(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """Random changes of size 1 (at most 1 under L∞)."""
        noise = torch.empty_like(like).normal_(generator=generator)
        return noise / self.size(noise)[..., None]


@dataclass(frozen=True)
class Linf(Norm):
    name = "linf"

    def size(self, change: Tensor) -> Tensor:
        return change.abs().amax(-1)

    def dual(self, gradient: Tensor) -> Tensor:
        return gradient.abs().sum(-1)

    def steepest(self, gradient: Tensor) -> Tensor:
        return gradient.sign()

    def project(self, change: Tensor, radius: Tensor, below: Tensor, above: Tensor) -> Tensor:
        return change.clamp(torch.maximum(below, -radius), torch.minimum(above, radius))

    def reach(self, gradient: Tensor, gain: Tensor, below: Tensor, above: Tensor) -> Tensor:
        slope = gradient.abs()
        level = water_level(slope, room(gradient, below, above).mul_(slope), gain.clamp_min(0), 12)
        return gradient.sign().mul_(level).clamp_(below, above)

    def random(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return torch.empty_like(like).uniform_(-1, 1, generator=generator)


@dataclass(frozen=True)
class L2(Norm):
    name = "l2"

    def size(self, change: Tensor) -> Tensor:
        return torch.linalg.vector_norm(change, dim=-1)

    def dual(self, gradient: Tensor) -> Tensor:
        return self.size(gradient)

    def project(self, change: Tensor, radius: Tensor, below: Tensor, above: Tensor) -> Tensor:
        # Shrinking and then clipping would throw away the part of the radius that the bounds cut off.
        level = water_level(change.square(), room(change, below, above).square_(), radius.square(), 6)
        return (change * level.sqrt().clamp_max(1)).clamp_(below, above)

    def reach(self, gradient: Tensor, gain: Tensor, below: Tensor, above: Tensor) -> Tensor:
        cap = room(gradient, below, above).mul_(gradient.abs())
        return (gradient * water_level(gradient.square(), cap, gain.clamp_min(0), 12)).clamp_(below, above)


@dataclass(frozen=True)
class L1(Norm):
    name = "l1"

    def size(self, change: Tensor) -> Tensor:
        return change.abs().sum(-1)

    def dual(self, gradient: Tensor) -> Tensor:
        return gradient.abs().amax(-1)

    def project(self, change: Tensor, radius: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """Shrink every value by the least amount that brings the sum within the radius."""
        size, cap = change.abs(), room(change, below, above)

        def shrunk(amount: Tensor) -> Tensor:
            return torch.minimum((size - amount).clamp_min_(0), cap)

        high = size.amax(-1, keepdim=True)
        low = torch.zeros_like(high)
        for _ in range(10):
            middle = (low + high) / 2
            fits = total(shrunk(middle)) <= radius
            low, high = torch.where(fits, low, middle), torch.where(fits, middle, high)
        # A blend of the bracket's two ends has exactly the radius.
        loose, tight = shrunk(low), shrunk(high)
        share = (radius - total(tight)) / total(loose - tight).clamp_min(TINY)
        return tight.lerp_(loose, share.clamp(0, 1)).copysign_(change)

    def reach(self, gradient: Tensor, gain: Tensor, below: Tensor, above: Tensor) -> Tensor:
        cap, slope = room(gradient, below, above), gradient.abs()
        return fill_best(slope * cap.sign(), slope * cap, gain).mul_(cap).copysign_(gradient)


@dataclass(frozen=True)
class L0(Norm):
    """Counts changed values or, with `channels` above 1, changed pixels of a channels-first image."""

    name = "l0"
    channels: int = 1

    def per_pixel(self, values: Tensor) -> Tensor:
        return values if self.channels == 1 else values.unflatten(-1, (self.channels, -1)).sum(-2)

    def per_value(self, pixels: Tensor) -> Tensor:
        return pixels if self.channels == 1 else pixels.tile(self.channels)

    def size(self, change: Tensor) -> Tensor:
        return self.per_pixel(change.abs()).sign().sum(-1)

    def dual(self, gradient: Tensor) -> Tensor:
        return self.per_pixel(gradient.abs()).amax(-1)

    def project(self, change: Tensor, radius: Tensor, below: Tensor, above: Tensor) -> Tensor:
        clipped = change.clamp(below, above)
        worth = self.per_pixel(clipped * (2 * change - clipped))  # the squared error that keeping it saves
        return clipped * self.per_value(fill_best(worth, torch.ones_like(worth), radius.floor()))

    def reach(self, gradient: Tensor, gain: Tensor, below: Tensor, above: Tensor) -> Tensor:
        full = room(gradient, below, above).copysign_(gradient)
        worth = self.per_pixel(full * gradient)
        return full * self.per_value(fill_best(worth, worth, gain).ceil_())

    def random(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return Linf().random(like, generator)  # dense: projecting it keeps a random few


NAMES = ("linf", "l2", "l1", "l0", "l0-pixels")


def canonical(name: object) -> str:
    """A norm's name from any usual spelling: `Linf`, `inf`, `L2`, `2`."""
    text = str(name).strip().lower().replace("∞", "inf").replace("_", "-")
    text = "l" + text.removeprefix("l").removeprefix("-").removesuffix(".0")
    if text not in NAMES:
        raise InputError(f"There is no norm {name!r}. Choose one of {', '.join(NAMES)}.")
    return text


def named(name: str, channels: int = 1) -> Norm:
    return {"linf": Linf(), "l2": L2(), "l1": L1(), "l0": L0(), "l0-pixels": L0(channels)}[name]
