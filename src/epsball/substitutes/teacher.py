"""The target as the outsider reaches it: every query is paid out of one budget."""

import copy

import torch
from torch import Tensor

from epsball.engine.meter import Meter
from epsball.engine.tables import TableMeter


class Teacher:
    """It has a meter of its own, since its rows are no input's."""

    def __init__(self, like: Meter) -> None:
        self.meter = copy.copy(like)
        self.meter.forward, self.meter.limit, self.meter.tick = 0, None, None

    @property
    def spent(self) -> int:
        """With a server's retries and padding."""
        return self.meter.forward

    @property
    def classes(self) -> int:
        return self.meter.reader.classes

    @property
    def labels_only(self) -> bool:
        return self.meter.reader.kind == "labels" or self.meter.reader.labels_only

    def logits(self, rows: Tensor) -> Tensor:
        meter = self.meter
        meter.begin(len(rows))
        points = meter.hold(rows).origin if isinstance(meter, TableMeter) else rows
        with meter.model.view(0):
            return meter.logits(torch.arange(len(rows), device=rows.device), points)

    def probabilities(self, rows: Tensor) -> Tensor:
        """One-hot where there are only labels, and NaN where the output is unusable."""
        logits = self.logits(rows)
        return logits if self.labels_only else logits.softmax(1)
