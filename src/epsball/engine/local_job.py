"""A job in this process: block by block, from the user's data to verified rows."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from epsball.core.errors import Incomplete, InputError
from epsball.core.source import Batch
from epsball.engine.borrowing import borrowed
from epsball.engine.checkpoint import Checkpoint, Standing
from epsball.engine.closing.block import Closed, as_array, close
from epsball.engine.closing.outcome import Account, account
from epsball.engine.job import Job
from epsball.engine.opening import forms, intake
from epsball.engine.opening.subject import Subject
from epsball.engine.pace import Pace, block_rows
from epsball.engine.searching.ledger import Ledger
from epsball.engine.searching.oracle import BlockOracle
from epsball.models import generators


class LocalJob(Job):
    def _work(self, question: dict[str, Any]) -> None:
        if self.options.checkpoint is not None:
            self.checkpoint = Checkpoint.of(self.model, self.source, self.options, question)
        with borrowed(self.model, self.options.seed):
            for number, batch in enumerate(self._blocks()):
                if not self._recall(number, batch):
                    self._search(number, batch)

    def _blocks(self) -> Iterator[Batch]:
        most = 0
        for batch in intake.blocks(self.source, self.model.device):
            if first := not most:
                self._begin(batch)
                most = block_rows(self.subject, self.search.passes)
            size = math.ceil(len(batch.x) / math.ceil(len(batch.x) / most))
            if first:
                self.subject.shorten_first(size)
            for start in range(0, len(batch.x), size):
                yield batch[start : start + size]

    def _recall(self, number: int, batch: Batch) -> bool:
        """Take up a block that an earlier run finished, if the model still answers its inputs as it did."""
        if self.checkpoint is None or (saved := self.checkpoint.recall(number, batch)) is None:
            return False
        (closed, standing), subject = saved, self.subject
        _, clean = subject.open(batch)
        if (
            not subject.contact.random
            and (as_array(clean.prediction) != closed.samples.clean_prediction).any()
        ):
            raise self.checkpoint.refusal("the model has changed")
        self.collector.add(batch, closed)
        self.started = time.perf_counter() - standing.seconds
        subject.meter.forward, subject.meter.backward = standing.forward, standing.backward
        self.search.moves |= {each.name: each for each in standing.moves}
        subject.findings |= {each.code: each for each in standing.findings}
        subject.findings["resumed"] = self._resumed()
        self._report("resumed", self.collector.count, self.collector.broken, subject.meter.passes)
        return True

    def _keep(self, number: int, batch: Batch, closed: Closed) -> None:
        meter, search = self.subject.meter, self.search
        if self.checkpoint is not None and self.collector.count + len(batch.x) != self.source.size:
            findings, seconds = (
                list((self.subject.findings | search.findings).values()),
                time.perf_counter() - self.started,
            )
            standing = Standing(seconds, meter.forward, meter.backward, findings, list(search.moves.values()))
            self.checkpoint.save(number, batch, closed, standing)
        self.collector.add(batch, closed)

    def _begin(self, first: Batch) -> None:
        look_twice = not self.brief or len(first.x) > 8
        self.subject = subject = Subject(
            self.model, self.card, self.options, first, self.targets, look_twice, self.source
        )
        if self.checkpoint is not None:
            answers = None if subject.contact.random else as_array(subject.contact.logits.detach()[:, :100])
            self.checkpoint.begin(answers, first)
        try:
            self.search = search = self.plan(subject.access)
        except InputError as error:
            raise InputError(" ".join(filter(None, (subject.contact.why_no_twin, str(error))))) from None
        self.device = first.x.device
        subject.meter.limit = subject.meter.limit or search.queries
        self.forms = None
        if subject.access == "gradients" and search.gradients:
            passes = search.passes * (self.source.size or len(first.x))
            if not (self.brief or self.options.batch_size):
                subject.meter.grain = forms.grain(subject.contact, self.model.device)
            self.forms = forms.choose(
                subject.meter, subject.contact, self.options, passes, search.through, search.exact
            )
            for code, text in forms.remarks(subject.contact, subject.meter):
                subject.note(code, text)

    def _search(self, number: int, batch: Batch) -> None:
        subject = self.subject
        block, clean = subject.open(batch, self.search.confidence)
        done = clean.fooled | (clean.prediction < 0)
        if block.goal.targeted:  # reaching the true class would only mend the input
            done |= block.goal.subject == block.goal.label
        ledger = subject.ledger(block, self.search.stop, done)
        generator = generators.generator_for(self.options.seed, number, self.model.device)
        ask = BlockOracle(ledger, self.forms, subject.contact, generator, first=number == 0)
        try:
            with self._watching(ledger):
                self.search.run(ask)
            ledger.settle()
            self._keep(number, batch, close(subject, batch, ledger, clean))
        except (KeyboardInterrupt, Incomplete) as cause:
            closed = None
            if isinstance(cause, KeyboardInterrupt):
                with suppress(Incomplete, KeyboardInterrupt):
                    ledger.settle()
                    closed = close(subject, batch, ledger, clean)
            if closed is None:
                ledger.settle_unasked()
                closed = close(subject, batch, ledger, clean, answering=False)
            self.collector.add(batch, closed)
            raise
        self._report("verified", self.collector.count, self.collector.broken, subject.meter.passes)

    @contextmanager
    def _watching(self, ledger: Ledger) -> Iterator[None]:
        meter, pace = ledger.meter, Pace(ledger, self.search.passes)

        def tick() -> None:
            done = self.collector.count + pace.share() * len(ledger.done)
            broken = 0 if ledger.stop == "strongest" else int(ledger.best.isfinite().sum())
            self._report(self.search.stage, done, self.collector.broken + broken, meter.passes)

        meter.tick = tick if self.options.progress else None
        try:
            yield
        finally:
            meter.tick = None

    def _account(self, question: dict[str, Any]) -> Account:
        return account(
            self.subject, self.search, self.source, str(self.forms or "the model as it is"), question
        )
