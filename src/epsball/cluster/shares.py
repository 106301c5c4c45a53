"""A job spread over workers. Each share of the data is a job of its own, so a lost one can be run again."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from epsball.cluster.parcel import Parcel
from epsball.cluster.workers import hired
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.core.result import Finding, MoveRecord
from epsball.core.source import Batch, Source, joined
from epsball.engine.checkpoint import Checkpoint, Standing
from epsball.engine.closing.block import Closed
from epsball.engine.closing.outcome import Account
from epsball.engine.job import Job
from epsball.engine.local_job import LocalJob
from epsball.engine.opening import intake
from epsball.engine.pace import MOST_ROWS
from epsball.engine.searching.search import Search
from epsball.models.generators import seed_for

TURNS, WORTH_A_TURN = 4, 250  # shares for each worker, to even out their loads; rows that one should have


def job_for(
    model: Model, source: Source, options: Options, plan: Callable[[Access], Search], brief: bool = False
) -> Job:
    if options.workers is None and options.cluster is None:
        return LocalJob(model, source, options, plan, brief)
    if model.queries is None:
        return SpreadJob(model, source, options, plan, brief)
    text = "No workers were used: one process keeps a server busy, and holds its rate and query limits."
    source.findings.append(Finding("not-spread", text))
    return LocalJob(model, source, options, plan, brief)


class Share(NamedTuple):
    number: int
    places: slice  # among the chosen rows
    batch: Batch | None  # None where the worker reads it

    def read(self, source: Source) -> Batch:
        if self.batch is not None:
            return self.batch
        assert source.part is not None
        return joined(list(source.part(self.places)))


class ShareJob(LocalJob):
    """In a worker. Its source has the whole job's size, since targets and masks may have one row for each."""

    start = 0

    def _begin(self, first: Batch) -> None:
        super()._begin(first)
        for each in (self.targets, self.subject.masks):
            if each is not None:
                each.used = self.start


def work(common: tuple[Any, ...], share: Share) -> tuple[Batch, Closed, Account]:
    model, source, options, plan, brief, question = common
    batch = share.read(source)
    if share.number:
        options = replace(options, seed=seed_for(options.seed, share.number), low_accuracy="ignore")
    job = ShareJob(model, replace(source, batches=lambda: iter([batch])), options, plan, brief)
    job.start = share.places.start
    job._work(question)
    found, account = job.collector, job._account(question)
    examples = torch.from_numpy(np.array(found.examples())).to(found.dtype)
    closed = Closed(examples, found.samples(), np.concatenate(found.traces))
    return batch, closed, replace(account, masks=None if share.number else account.masks)


class SpreadJob(Job):
    """In the user's process, which never calls the model."""

    def _work(self, question: dict[str, Any]) -> None:
        options, source = self.options, self.source
        theirs = replace(options, progress=None, checkpoint=None, resume=False)
        readable = replace(source.described(), part=source.part)
        common = Parcel(
            (self.model, readable, theirs, self.plan, self.brief, question), "The model or the data"
        )
        with hired(options.workers, options.cluster, self.model.device) as workers:
            if options.checkpoint is not None:
                settings = question | {"workers": workers.count, "cluster": None}
                self.checkpoint = Checkpoint.of(self.model, source, options, settings)
            shares = self._shares(workers.count)
            if options.resume:  # the first share runs again, to show that the model is the same
                self._take(0, *next(workers.map(work, common, [next(shares)])))
                shares = self._unfinished(shares)
            done = len(self.collector.parts)
            for number, answer in enumerate(workers.map(work, common, shares), done):
                self._take(number, *answer)

    def _shares(self, workers: int) -> Iterator[Share]:
        source = self.source
        stream = source.batches() if source.part is None else source.part(slice(1))
        first = next(stream)
        self.device = first.x.device
        most = 1 if source.full_size else min(MOST_ROWS, intake.rows_that_fit(first.x))
        if source.size is not None:
            each = source.size / workers
            most = math.ceil(each / max(math.ceil(each / most), min(TURNS, each // WORTH_A_TURN)))
        if source.part is not None and source.size is not None:
            for number, start in enumerate(range(0, source.size, most)):
                yield Share(number, slice(start, start + most), None)
            return
        start, blocks = 0, intake.blocks(replace(source, batches=lambda: chain([first], stream)))
        pieces = (block[at : at + most] for block in blocks for at in range(0, len(block.x), most))
        for number, piece in enumerate(pieces):
            # A copy, since a view is sent with all the data behind it.
            x, y = piece.x.cpu().clone(), None if piece.y is None else piece.y.cpu().clone()
            yield Share(number, slice(start, start := start + len(x)), Batch(x, y, piece.rows))

    def _unfinished(self, shares: Iterator[Share]) -> Iterator[Share]:
        """Take up the shares that an earlier run finished, and return the rest."""
        assert self.checkpoint is not None
        for share in shares:
            batch = share.read(self.source)
            if (saved := self.checkpoint.recall(share.number, batch)) is None:
                return chain([share], shares)
            self._add(batch, *saved)
            self.account.findings["resumed"] = self._resumed()
        return shares

    def _take(self, number: int, batch: Batch, closed: Closed, account: Account) -> None:
        cost, findings, moves = account.cost, account.findings, account.moves
        standing = Standing(0, cost.forward, cost.backward, list(findings.values()), list(moves.values()))
        if number == 0:
            self.account = replace(account, cost=replace(cost, forward=0, backward=0), findings={}, moves={})
            if self.checkpoint is not None:
                answers = np.hstack([closed.samples.clean_top, closed.samples.clean_top_probability])[:8]
                self.checkpoint.begin(None if "random" in findings else np.nan_to_num(answers), batch)
            if "low-accuracy" in findings:
                warnings.warn(findings["low-accuracy"].text, stacklevel=2)
        if self.checkpoint is not None:
            self.checkpoint.save(number, batch, closed, standing)
        self._add(batch, closed, standing)

    def _add(self, batch: Batch, closed: Closed, standing: Standing) -> None:
        total = self.account
        total.cost.forward += standing.forward
        total.cost.backward += standing.backward
        total.findings |= {each.code: each for each in standing.findings}
        # From labels alone, a later share may show a new class.
        seen = max(
            closed.samples.label.max(), closed.samples.prediction.max(), closed.samples.clean_prediction.max()
        )
        total.setup.class_count = max(total.setup.class_count, int(seen) + 1)
        for move in standing.moves:
            record = total.moves.setdefault(move.name, MoveRecord(move.name))
            record.runs += move.runs
            record.passes += move.passes
            record.broken += move.broken
        self.collector.add(batch, closed)
        passes = total.cost.forward + total.cost.backward
        self._report("verified", self.collector.count, self.collector.broken, passes)

    def _account(self, question: dict[str, Any]) -> Account:
        return self.account
