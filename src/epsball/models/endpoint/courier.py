"""Getting a batch answered: in requests that overlap, each sent again until its reply can be used."""

import asyncio
from collections import deque
from typing import Any

import numpy as np

from epsball.core.errors import Incomplete, InputError
from epsball.core.model import Tab
from epsball.models.endpoint.answers import Answers
from epsball.models.endpoint.budget import Budget
from epsball.models.endpoint.faults import MALFORMED, Fault, Refused, Unreached, Unusable
from epsball.models.endpoint.protocol import Protocol
from epsball.models.endpoint.signature import Fit
from epsball.models.endpoint.transport import CONNECTIONS, Transport

MOST_ROWS = 256  # in a request
MOST_VALUES = 2**17  # under 3 MB as JSON
TOO_LARGE = 413

Answered = tuple[np.ndarray, np.ndarray]  # rows of the batch, and their answers


class Courier:
    def __init__(self, transport: Transport, protocol: Protocol, budget: Budget, answers: Answers) -> None:
        self.transport, self.protocol, self.budget, self.answers = transport, protocol, budget, answers
        self.most_rows = MOST_ROWS
        self.answered = 0  # rows
        self._version: Any = None

    async def describe(self) -> None:
        try:
            await self.protocol.describe(self.transport)
        except InputError:
            raise
        except (Refused, Unusable, *MALFORMED):
            pass  # metadata is optional, and if the address is wrong the first query shows it
        self.most_rows = min(MOST_ROWS, self.protocol.most_rows or MOST_ROWS)

    async def ask(self, x: np.ndarray, fit: Fit, tab: Tab) -> np.ndarray:
        """A row of scores or a label for each row of `x`; NaN where a search must do without."""
        waiting, parts = deque([np.arange(len(x))]), []

        async def work() -> None:
            while waiting:
                parts.extend(await self._deliver(x, fit, tab, waiting))

        if not self.answered:  # one request alone finds out whether the server takes these rows at all
            parts.extend(await self._deliver(x, fit, tab, waiting))
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(CONNECTIONS):
                    workers.create_task(work())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        table = np.full((len(x), self.answers.width), np.nan)
        for rows, answers in parts:
            table[rows] = answers
        return table

    async def _deliver(self, x: np.ndarray, fit: Fit, tab: Tab, waiting: deque[np.ndarray]) -> list[Answered]:
        """Take one request's worth of the waiting rows, and get their answers."""
        size = fit.rows or max(1, min(self.most_rows, MOST_VALUES // x[0].size))
        rows, rest = np.split(waiting.popleft(), [size])
        waiting.extendleft([rest] if len(rest) else [])
        parts: list[Answered] = []
        tries = 0
        while len(rows):
            await self.transport.turn()
            sent = self.budget.pay(tab, rows, fit.rows, after_fault=tries > 0)
            if not len(sent):
                break
            try:
                table = await self._exchange(x[sent], fit)
                usable = ~np.isnan(table[:, 0])
                if not usable.any():
                    raise Unusable("answered with NaN, an infinity or a label that is no class number")
            except Refused as refusal:
                if refusal.status != TOO_LARGE or fit.rows or len(sent) == 1:
                    raise
                self.most_rows = min(self.most_rows, len(sent) // 2)
                waiting.appendleft(rows)
                return parts + await self._deliver(x, fit, tab, waiting)
            except Fault as fault:
                if isinstance(fault, Unreached):
                    self.budget.refund(tab, sent)
                if isinstance(fault, Unusable) and not self.answered and tries + 1 >= fault.tries:
                    raise InputError(
                        f"{self.transport.address.name} {fault}. Check that the URL is that of a classifier, "
                        "and name the output to read with --output."
                    ) from None
                self.transport.back_off(fault, tries := tries + 1)
                continue
            self.answered += int(usable.sum())
            parts.append((sent[usable], table[usable]))
            # To a search, a point with no answer is one that did not fool. A check must have its answer.
            rows, tries = rows[:0] if tab.keep else np.setdiff1d(rows, sent[usable]), 0
        return parts

    async def _exchange(self, x: np.ndarray, fit: Fit) -> np.ndarray:
        reply = await self.transport.send(self.protocol.request(fit.tensors(x)))
        try:
            version = self.protocol.version(reply)
            table = self.answers.read(self.protocol.values(reply), len(x), fit.batched)
        except InputError:
            raise
        except MALFORMED:
            raise Unusable("sent a reply that does not hold the answers in the protocol's form") from None
        if None not in (version, self._version) and version != self._version:
            raise Incomplete(
                f"The model's version changed from {self._version!r:.40} to {version!r:.40} during the job. "
                "Name one in the URL, as in /v2/models/NAME/versions/1."
            )
        self._version = self._version if version is None else version
        return table
