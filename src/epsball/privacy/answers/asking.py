"""Asking a model about whole records, and reading its replies as log-probabilities."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.core.source import Source
from epsball.core.space import Layout, Space
from epsball.core.table import Records, Table
from epsball.engine.meter import Meter
from epsball.engine.opening.contact import ROWS, meet
from epsball.engine.opening.forms import batch_size
from epsball.models.frames import TableReader, reading
from epsball.models.torch import TorchModel
from epsball.privacy.records.values import as_floats

VALUES = 2**22  # held as floats at a time
NEVER = -80.0  # the log-probability of a class that a model rules out, or does not know


def bound(model: Model, table: Table | None) -> Model:
    """`model`, ready for the cells of `table`."""
    if table is None:
        return model
    words = [each.name for each in table.columns if each.categories and each.dtype != "category"]
    records = Records(table, torch.zeros(0, len(table.columns)).numpy(), None)
    if getattr(model, "table", None) is not table:
        model = reading(model, Source("", lambda: iter(()), 0, True, records=records))
    if words and not isinstance(model, TableReader):
        raise InputError(
            f"The model takes numbers, and the column {words[0]!r} holds text. Name the label with --label, "
            "or give a function that takes a data frame."
        )
    return model


class Asked:
    """Use it inside `borrowed`. `sample` is any few rows, with which the model is first tried."""

    def __init__(self, model: Model, sample: Tensor, table: Table | None, labels_only: bool = False) -> None:
        self.model = model = bound(model, table)
        wide = isinstance(model, TableReader | TorchModel)
        self.dtype = torch.float64 if wide and sample.dtype == torch.float64 else torch.float32
        layout, zero = Layout.of(tuple(sample.shape[1:])), torch.zeros(1, 1, device=model.device)
        self.space = Space(
            tuple(layout.to_space(sample).shape[1:]), layout, self.dtype, zero, zero + 1, False
        )
        self.meter = meter = Meter(model, self.space, None)
        meter.begin(ROWS)
        # Asking for labels is the one kind of contact that suits any model and seeks no gradients.
        contact = meet(meter, self.points(sample[:ROWS]), "labels", look_twice=False)
        meter.reader.labels_only = self.labels_only = labels_only or meter.reader.kind == "labels"
        self.step = VALUES // self.space.values + 1
        tabular = isinstance(model, TableReader)
        meter.batch = self.step if tabular else batch_size(contact, self.space.values, model.device)
        self.classes, self.products = meter.reader.classes, contact.survey.products

    @property
    def queries(self) -> int:
        return self.meter.forward

    def __call__(self, rows: Tensor) -> Tensor:
        """[rows, classes] on the CPU. A bare label has the log-probability 0."""
        parts = []
        for part in rows.split(self.step):
            owners = torch.zeros(len(part), dtype=torch.long, device=self.model.device)
            parts.append(self.meter.logits(owners, self.points(part)).cpu())
        self.classes = max(self.classes, self.meter.reader.classes)
        nothing = 0 if self.labels_only else -math.inf
        logits = torch.cat([F.pad(part, (0, self.classes - part.shape[1]), value=nothing) for part in parts])
        if broken := int((~logits.amax(1).isfinite()).sum()):
            raise InputError(
                f"The output of {self.model.card.name} is NaN or infinite for {broken:,} of {len(rows):,} "
                "records. Check its weights, and the data's missing values."
            )
        if self.labels_only:
            return (1 - logits) * NEVER
        return logits.double().log_softmax(1).clamp_min(NEVER).float()

    def points(self, rows: Tensor) -> Tensor:
        flat = self.space.layout.to_space(rows).reshape(len(rows), -1)
        return as_floats(flat).to(self.model.device, self.dtype)
