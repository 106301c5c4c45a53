"""A job's verified rows, with all that must be said about how they were found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from epsball.core.model import Card
from epsball.core.result import Cost, Finding, MoveRecord, Outcome, Provenance, Setup
from epsball.core.source import Source
from epsball.engine.closing.collector import Collector
from epsball.engine.opening import intake
from epsball.engine.opening.masks import Masks
from epsball.engine.opening.subject import Subject
from epsball.engine.searching.search import Search


@dataclass
class Account:
    """All of a result that does not have a row for each input."""

    setup: Setup
    cost: Cost
    findings: dict[str, Finding]
    moves: dict[str, MoveRecord]
    masks: Masks | None


def account(subject: Subject, search: Search, source: Source, form: str, question: dict[str, Any]) -> Account:
    options = subject.options
    meter, space, records = subject.meter, subject.threat.space, source.records
    if bool(meter.broken_gradients):
        subject.note(
            "nan-gradient", "Some gradients held NaN or infinite values, which were read as zero.", True
        )
    if subject.model.retried:
        subject.note(
            "retried",
            f"{subject.model.retried:,} of the {meter.forward:,} queries were refused by the server or got "
            "no usable answer. They count against the limits, so the search had fewer.",
            warning=subject.model.retried > meter.forward / 10,
        )
    setup = Setup(
        **question,
        norm=options.norm,
        eps=options.eps,
        radius=None if options.eps is None else subject.threat.radius,
        grid=space.grid,
        bounds=intake.stated_bounds(options.bounds),
        targeted=subject.targets is not None,
        access=subject.access,
        stop=search.stop,
        query_limit=meter.limit,
        seed=options.seed,
        data=source.name,
        labelled=subject.labelled,
        layout=space.layout.value,
        image=space.is_image,
        class_count=meter.reader.classes,
        table=records is not None,
        constrained=subject.masks is not None or bool(records and records.table.confined),
        only=source.only,
    )
    cost = Cost(0, meter.forward, meter.backward, str(subject.model.device), form)
    return Account(setup, cost, subject.findings | search.findings, search.moves, subject.masks)


def outcome(
    told: Account, card: Card, source: Source, collector: Collector, provenance: Provenance
) -> Outcome:
    samples, files, records = collector.samples(), source.files, source.records
    return Outcome(
        collector.examples(),
        samples,
        told.setup,
        card,
        told.cost,
        provenance,
        collector.originals,
        files=None if files is None else [files[row] for row in samples.row],
        findings=[*source.findings, *told.findings.values()],
        moves=list(told.moves.values()),
        trace=np.concatenate(collector.traces),
        records=None if records is None else records.take(samples.row),
        sizes=collector.sizes(),
        mask=None if told.masks is None else told.masks.kept(samples.row),
    )
