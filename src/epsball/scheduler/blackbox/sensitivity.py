"""Where, and at which frequencies, a model is sensitive: learned from every input's probes, for all of them.

Gradients are modelled as white noise that is filtered by `gain` and then scaled, value by value, by `mask`.
Probes drawn in the same way waste few queries on changes that the model ignores.
"""

import torch
from torch import Tensor

from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.draws import gaussian, subsets
from epsball.attacks.parts.starts import extent
from epsball.core.norms import TINY, unit
from epsball.core.runs import Block

FIRMNESS = 6.0  # the evidence that moves a factor halfway from 1 to what was measured
LEAST_FACTOR = 0.1  # so that no direction is written off for good
EAGER_STEPS = 24  # after these, most is known, and every fourth step is enough to learn from
SMOOTH_BELOW = 8  # cycles across the input; beyond it, every octave is at first expected to matter equally


class Profile:
    """The gradient's variance along each vector of one basis, as a product of a factor for each grouping."""

    def __init__(self, prior: Tensor, groupings: list[Tensor]) -> None:
        self.prior = prior.flatten()
        self.groupings = [each.expand_as(prior).flatten().long() for each in groupings]
        self.agreement, self.weight = torch.zeros_like(self.prior), torch.zeros_like(self.prior)
        self.shape = prior.shape

    def add(self, agreement: Tensor, weight: Tensor) -> None:
        """`agreement` is expected to be `weight` times the variance, with a noise variance of `weight`."""
        self.agreement += agreement.flatten()
        self.weight += weight.flatten()

    def amplitude(self) -> Tensor:
        """Coarse groupings come first, so that thin evidence is pooled and rich evidence shows detail."""
        scale = (self.agreement @ self.prior) / (self.weight @ self.prior.square()).clamp_min(TINY)
        variance = self.prior * scale.clamp_min(TINY)
        shape = self.prior.clone()
        for groups in self.groupings * 2:
            seen = groups.bincount(self.agreement * variance)
            expected = groups.bincount(self.weight * variance.square())
            factor = ((seen + FIRMNESS) / (expected + FIRMNESS)).clamp_(LEAST_FACTOR, 1 / LEAST_FACTOR)[
                groups
            ]
            variance, shape = variance * factor, shape * factor
        return (shape / shape.mean()).sqrt().view(self.shape)


class Sensitivity:
    def __init__(self, block: Block) -> None:
        self.canvas = canvas = Canvas.for_shape(block.threat.space.shape)
        self.extent, device = extent(block), block.origin.device
        self.movable = (self.extent > 0).reshape(canvas).float()
        channel, row, column = torch.meshgrid(
            *(torch.arange(n, device=device) for n in canvas), indexing="ij"
        )
        cell = row * canvas.width + column
        region = 5 * row // canvas.height * 5 + 5 * column // canvas.width
        phase = row % 2 * 2 + column % 2  # strided layers see some positions better than their neighbours
        groupings = [channel] if canvas.is_table else [channel, phase, region, row, column, cell]
        self.places = Profile(torch.ones_like(self.movable), groupings)

        half = (..., slice(canvas.width // 2 + 1))
        hue, down, across = (
            torch.minimum(each, size - each)[half]
            for each, size in zip((channel, row, column), canvas, strict=True)
        )
        cycles = torch.hypot(down.float(), across.float())
        octave = (2 * cycles.add(1).log2()).long()
        prior = (cycles.square() + SMOOTH_BELOW**2) ** (-1.0 if canvas.height > 1 else -0.5)
        both = 2 * octave + (hue > 0)
        self.waves = Profile(prior, [hue, octave // 2, both, down, across, down * canvas.width + across])
        self._refit()

    def draw(self, generator: torch.Generator, rows: int, count: int, power: float) -> Tensor:
        """[rows, count, values] probes of length 1: white at `power` 0, and like the gradients at 1.

        Rows pick from a common pool, which is much cheaper.
        """
        pool = min(rows, 8) * count
        noise = gaussian(generator, pool, *self.canvas)
        probes = unit((self._filtered(noise, self.gain**power) * self.mask**power).flatten(1))
        picks = subsets(generator, rows, pool, count)
        return probes.index_select(0, picks.flatten()).unflatten(0, (rows, count))

    def expected(self, vectors: Tensor, power: float) -> Tensor:
        """The gradient to expect, up to scale, from a slope along each vector. `power` is as in `draw`."""
        mask = self.mask**power
        return (
            self._filtered(vectors.view(-1, *self.canvas) * mask, self.gain ** (2 * power)) * mask
        ).view_as(vectors)

    def learn(self, evidence: Tensor, replies: Tensor, probes: Tensor, taken: int, memory: float) -> Tensor:
        """Two independent estimates of the same gradient agree only where gradients are large.

        `replies` is [rows, outputs, count], with a variance of 1, or 0 where nothing was seen. `evidence` is
        what this returned on the runs' `taken` earlier steps: their probes weighted by their replies, and
        faded by `memory` a step.
        """
        news = replies @ probes
        if 0 < taken < EAGER_STEPS or taken % 4 == 1:
            pairs = probes.shape[1] ** 2 * (1 - memory**taken) / (1 - memory) * int(replies.any(2).sum())
            old, new, sample = (each.reshape(-1, *self.canvas) for each in (evidence, news, probes[:4]))
            self.places.add((old * new).sum(0), pairs * sample.square().mean(0).square())
            if not self.canvas.is_table:
                old, new, sample = (
                    torch.view_as_real(torch.fft.rfftn(each, dim=(1, 2, 3), norm="ortho"))
                    for each in (old, new, sample)
                )
                power = sample.square().mean(0).sum(-1)  # each complex entry stands for two real ones
                self.waves.add(2 * (old * new).sum(0).sum(-1), 2 * pairs * power.square())
            self._refit()
        return news.add_(evidence, alpha=memory)

    def _refit(self) -> None:
        self.mask, self.gain = self.places.amplitude() * self.movable, self.waves.amplitude()

    def _filtered(self, x: Tensor, gain: Tensor) -> Tensor:
        if self.canvas.is_table:
            return x
        return torch.fft.irfftn(torch.fft.rfftn(x, dim=(1, 2, 3)).mul_(gain), self.canvas, dim=(1, 2, 3))
