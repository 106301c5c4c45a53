"""A row seen as channels of a plane, so that one attack serves images, signals and tables."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.runs import Runs


class Canvas(NamedTuple):
    """A signal is one line high. A table's columns have no neighbours, so each is a channel of one cell."""

    channels: int
    height: int
    width: int

    @classmethod
    def of(cls, runs: Runs) -> Canvas:
        return cls.for_shape(runs.block.threat.space.shape)

    @classmethod
    def for_shape(cls, shape: tuple[int, ...]) -> Canvas:
        if len(shape) < 2:
            return cls(math.prod(shape), 1, 1)
        if len(shape) == 2:  # the longer axis is time, unless it comes first and so is not contiguous
            return cls(shape[0], 1, shape[1]) if shape[0] <= shape[1] else cls(1, *shape)
        return cls(math.prod(shape[:-2]), *shape[-2:])

    @property
    def cells(self) -> int:
        return self.height * self.width

    @property
    def is_table(self) -> bool:
        return self.cells == 1

    def window(self, share: float) -> tuple[int, int]:
        """The height and width of the squarest window that covers this share of the plane, but not all."""
        area = share * self.cells
        short, long = sorted((self.height, self.width))
        across = max(1, min(round(math.sqrt(area)), short - 1))
        along = across if across < short - 1 else max(1, min(round(area / across), long - 1))
        return (across, along) if self.height <= self.width else (along, across)

    def place(self, height: int, width: int, rows: int, generator: torch.Generator) -> Tensor:
        """[rows, channels, height * width]: where in its row each value of a randomly placed window is."""
        device = generator.device
        places = torch.arange(self.channels * self.cells, device=device).view(self)
        corners = places[0, : self.height - height + 1, : self.width - width + 1].flatten()
        chosen = corners[torch.randint(len(corners), (rows, 1, 1), generator=generator, device=device)]
        return chosen + places[:, :height, :width].flatten(1)
