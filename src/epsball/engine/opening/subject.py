"""The model under test, as it meets the data: what it is like, and what it says of clean inputs."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.goal import Goal
from epsball.core.model import Card, Model
from epsball.core.options import Options
from epsball.core.outputs import predicted
from epsball.core.protocols import Stop
from epsball.core.result import Finding
from epsball.core.runs import Block
from epsball.core.source import Batch, Source
from epsball.data.masks import read_mask
from epsball.engine.judge import DRAWS, Judge, Verdict
from epsball.engine.meter import Meter
from epsball.engine.opening import intake, sanity
from epsball.engine.opening.contact import meet
from epsball.engine.opening.forms import batch_size
from epsball.engine.opening.masks import Masks
from epsball.engine.opening.targets import Targets, check_classes
from epsball.engine.searching.ledger import Ledger
from epsball.engine.tables import TableLedger, TableMeter, out_of_reach, table_threat
from epsball.models.frames import TableReader, reading

ESTIMATOR_VALUES = 2**20  # in one call, which costs an estimator far more than a row does


class Subject:
    """Made from the first block. `look_twice` spends a few queries to learn whether the model is random.

    A table or a mask needs the `source` that the block is from.
    """

    def __init__(
        self,
        model: Model,
        card: Card,
        options: Options,
        first: Batch,
        targets: Targets | None,
        look_twice: bool,
        source: Source | None = None,
    ) -> None:
        records = None if source is None else source.records
        model = model if source is None else reading(model, source)
        self.model, self.card, self.options, self.targets = model, card, options, targets
        self.findings: dict[str, Finding] = {}
        self.labelled = first.y is not None
        self.source, self.masks, limit = source, None, options.queries or model.queries
        if records is None:
            space = intake.space_for(first.x, options.bounds, options.grid, model.device)
            self.threat, self.meter = intake.threat_for(space, options), Meter(model, space, limit)
        else:
            self.threat = table_threat(records.table, options, model.device)
            self.meter = TableMeter(model, self.threat, limit)
            self._learn(out_of_reach(self.threat))
        if options.mask is not None and source is not None:
            mask = read_mask(options.mask, card, source)
            self.masks = Masks(mask, self.threat.space, tuple(first.x.shape[1:]), source.size)
        meter = self.meter
        self._first: Tensor | None = self._encoded(first)
        meter.begin(len(first.x))
        meter.batch = options.batch_size or meter.batch
        self.contact = contact = meet(meter, self._first, options.access, look_twice)
        self.access = contact.access
        meter.batch = options.batch_size or (
            ESTIMATOR_VALUES // self.threat.space.values + 1
            if isinstance(model, TableReader) and not contact.survey.activations
            else batch_size(contact, self.threat.space.values, model.device)
        )
        self.judge = Judge(meter, DRAWS if contact.random else 1, contact.precision, contact.floor)
        self._learn(sanity.about_model(contact, meter, card))

    def note(self, code: str, text: str, warning: bool = False) -> None:
        self.findings.setdefault(code, Finding(code, text, warning))

    def shorten_first(self, rows: int) -> None:
        """The first block will be only so many of the rows that the subject was made from."""
        assert self._first is not None
        self._first, self.meter.spent = self._first[:rows], self.meter.spent[:rows]

    def open(self, batch: Batch, confidence: float = 0.0) -> tuple[Block, Verdict]:
        """Check a block's rows, and get the model's clean verdict on them."""
        meter, reader, first = self.meter, self.meter.reader, self._first is not None
        if self.source is not None and self.source.full_size:
            self._resize(batch)
        x = self._encoded(batch) if self._first is None else self._first
        self._first = None
        inputs = torch.arange(len(x), device=x.device)
        label = None if batch.y is None else batch.y.to(x.device)
        if not first:
            meter.begin(len(x))
        parts = [self.contact.logits.detach()] if first else []
        if (known := sum(map(len, parts))) < len(x):
            parts.append(meter.logits(inputs[known:], x[known:]))
        if reader.kind == "labels":  # only the data can say how many classes there are
            named = (label, None if self.targets is None else self.targets.classes)
            reader.widen(
                [
                    len(self.card.classes or ()),
                    *(int(each.max()) + 1 for each in named if each is not None and len(each)),
                ]
            )
        logits = torch.cat([F.pad(part, (0, reader.classes - part.shape[1])) for part in parts])
        if first:
            self.judge.learn_scale(logits)

        if label is None:
            label = predicted(logits).clamp_min(0)
            label = (
                label
                if self.judge.draws == 1
                else self.judge.unchanged(inputs, x, Goal(label)).logits.argmax(1)
            )
        check_classes("label", label, reader.classes, batch.rows)
        goal = Goal(label, self._aim(logits, batch), self.targets is not None, confidence)
        clean = (
            self.judge.of(logits, goal) if self.judge.draws == 1 else self.judge.unchanged(inputs, x, goal)
        )
        block = Block(self.threat, x, goal, clean.logits, clean.prediction, self._bounds(batch, x))
        self._learn(sanity.about_outputs(block, batch, first))
        # A rare class may well be missed often.
        if first and self.labelled and (self.source is None or self.source.only is None):
            self._learn(sanity.about_accuracy(block, meter, self.options.low_accuracy))
        return block, clean

    def ledger(self, block: Block, stop: Stop, done: Tensor) -> Ledger:
        kind = TableLedger if isinstance(self.meter, TableMeter) else Ledger
        return kind(block, self.judge, stop, done, self.access == "labels")

    def _learn(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            self.findings.setdefault(each.code, each)

    def _resize(self, batch: Batch) -> None:
        """Make the space that of these images, where the last had another size."""
        options, meter, device = self.options, self.meter, self.model.device
        if batch.x.shape[1:] == meter.space.shape:
            return
        if self.masks is not None:
            raise InputError("With --full-size, a mask needs images of one size. Audit each size by itself.")
        meter.space = intake.space_for(batch.x, options.bounds, options.grid, device)
        self.threat = intake.threat_for(meter.space, options)
        meter.batch = options.batch_size or batch_size(self.contact, meter.space.values, device)

    def _encoded(self, batch: Batch) -> Tensor:
        if isinstance(self.meter, TableMeter):
            return self.meter.hold(batch.x).origin
        return intake.encoded(self.threat.space, batch)

    def _bounds(self, batch: Batch, x: Tensor) -> tuple[Tensor, Tensor] | None:
        if isinstance(self.meter, TableMeter):
            return self.meter.anchor.low[: len(x)], self.meter.anchor.high[: len(x)]
        return None if self.masks is None else self.masks.bounds(batch, x)

    def _aim(self, logits: Tensor, batch: Batch) -> Tensor | None:
        if self.targets is None:
            return None
        if self.targets.least_likely and self.access == "labels":
            raise InputError(
                "least-likely needs the model's scores, and there are only labels. Name a class."
            )
        aim = self.targets.next(logits)
        check_classes("target", aim, self.meter.reader.classes, batch.rows)
        return aim
