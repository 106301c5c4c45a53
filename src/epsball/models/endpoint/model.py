"""A served model, as the engine sees it."""

import math
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import Incomplete, InputError, ModelError
from epsball.core.model import Card, Model, Tab
from epsball.core.options import whole_number
from epsball.models.endpoint.address import Address
from epsball.models.endpoint.answers import Answers
from epsball.models.endpoint.background import Background
from epsball.models.endpoint.budget import Budget
from epsball.models.endpoint.courier import Courier
from epsball.models.endpoint.faults import Fault, Refused
from epsball.models.endpoint.mlflow import MLflow
from epsball.models.endpoint.open_inference import OpenInference
from epsball.models.endpoint.protocol import Protocol
from epsball.models.endpoint.refusals import explained
from epsball.models.endpoint.signature import Fit, fit
from epsball.models.endpoint.tf_serving import TensorFlowServing
from epsball.models.endpoint.transport import Transport
from epsball.models.preprocessing import Normalise
from epsball.models.wording import some

PROTOCOLS: tuple[type[Protocol], ...] = (OpenInference, TensorFlowServing, MLflow)
RATE, TOTAL, TIMEOUT = 20.0, 100_000, 30.0
QUERIES = 1000  # an input, by default
FEWEST = 50  # a default lowered any further would make every model look robust


def connect(
    url: str,
    card: Card,
    *,
    rate: float | None = None,
    total_queries: int | None = None,
    token_env: str | None = None,
    output: str | None = None,
    timeout: float | None = None,
    **unknown: Any,
) -> Endpoint:
    """The model at `url`, which the user owns or may test. Nothing is sent until it is first used.

    Args:
        rate: The most requests a second.
        total_queries: The most rows sent in one job, retries included.
        token_env: The environment variable that holds a bearer token; by default EPSBALL_TOKEN, if set.
        output: Which of the server's outputs to read.
        timeout: Seconds allowed for a whole request and its reply.
    """
    if unknown:
        raise InputError(
            f"{some(unknown)}: not an option for a server. "
            "Its options are rate, total_queries, token_env, output and timeout."
        )
    return Endpoint(
        Address(url, token_env),
        card,
        output,
        RATE if rate is None else _positive("rate", rate),
        TOTAL if total_queries is None else whole_number("total_queries", total_queries, 1),
        TIMEOUT if timeout is None else _positive("timeout", timeout),
    )


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def _protocol_of(address: Address) -> tuple[type[Protocol], str]:
    for kind in PROTOCOLS:
        if match := kind.pattern.fullmatch(address.path):
            return kind, match["model"]
    raise InputError(
        f"Cannot tell what kind of server {address.name} is. The URL must be that of one model, and end in "
        f"{' or '.join(kind.example for kind in PROTOCOLS)}."
    )


class Endpoint(Model):
    access = "scores"
    queries: int = QUERIES

    def __init__(
        self, address: Address, card: Card, output: str | None, rate: float, total: int, timeout: float
    ) -> None:
        self.address, self.output, self.rate, self.total, self.timeout = address, output, rate, total, timeout
        self.card, self.device = replace(card, name=address.name), torch.device("cpu")
        self._kind, self._path = _protocol_of(address)
        self._prepare = Normalise.of(card.preprocessing)
        self._budget = Budget(total)
        self._courier: Courier | None = None
        self._limit, self._flat = QUERIES, False

    def notice(self, inputs: int | None, queries: int | None) -> str:
        """What to tell the user before the first query."""
        each = min(queries or QUERIES, self.total // (inputs or 1))
        most = self.total if inputs is None else inputs * each
        return (
            f"Sending at most {most:,} queries to {self.card.name} "
            f"({each:,} an input, retries included; at most {self.rate:g} requests a second)."
        )

    def limit_for(self, inputs: int | None, queries: int | None) -> int:
        share, least = self.total // (inputs or 1), queries or FEWEST
        if share < least:
            fewer = f", take fewer inputs (--limit {self.total // least})" if self.total >= least else ""
            lower = f", or allow each fewer (--queries {share})" if share >= 3 else ""
            raise InputError(
                f"{inputs or 1:,} inputs at {least:,} queries each would pass the total of {self.total:,}. "
                f"Raise it (--total-queries {(inputs or 1) * least}){fewer}{lower}."
            )
        self._limit = queries or min(QUERIES, share)
        return self._limit

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._budget, self.retried = Budget(self.total), 0
        with self._connected():
            yield

    def feeds(self) -> Iterator[None]:
        """Where the server states no shape, it may want each row flat."""
        self._flat = False
        yield
        if self._courier is not None and not self._courier.protocol.inputs:
            self._flat = True
            yield

    def __call__(self, x: Tensor) -> Tensor:
        if self._courier is None:
            with self._connected():
                return self(x)
        courier = self._courier
        x = x.detach().cpu() if self._prepare is None else self._prepare(x.detach().cpu())
        rows = (x.flatten(1) if self._flat else x).numpy()
        tab = self.tab or Tab(np.zeros(len(x), int), np.array([2**40]))
        sent, answered = self._budget.sent, courier.answered
        try:
            table = self._ask(courier, rows, tab)
        finally:
            self.retried += self._budget.sent - sent - (courier.answered - answered)
        return torch.from_numpy(np.nan_to_num(table, nan=-1).astype(int) if courier.answers.labels else table)

    def _ask(self, courier: Courier, rows: np.ndarray, tab: Tab) -> np.ndarray:
        while True:
            form = fit(courier.protocol.inputs, rows.shape[1:])
            if not courier.answered:
                self._check_first(form, rows)
            try:
                return self._run(courier.ask(rows, form, tab))
            except Refused as refusal:
                if not courier.answered and courier.protocol.learn(refusal.words):
                    continue
                error = explained(refusal, self.address, rows.shape, courier.answered > 0)
                if isinstance(error, ModelError):
                    self._refused[form] = error
                raise error from None

    def _check_first(self, form: Fit, rows: np.ndarray) -> None:
        if form in self._refused:  # another layout that comes to the same request
            raise self._refused[form]
        form.check_whole(rows)
        size = form.rows or 1
        if size > 1 and self._limit < 8 * size:
            raise InputError(
                f"The server takes exactly {size} rows a request, and the filling counts as queries. "
                f"Allow each input {8 * size} or more (--queries), or serve the model with any batch size."
            )
        # Filling can cost a request's worth at the search's last step, and again at the last check.
        self.spare = min(Fault.tries - 1, self._limit // (10 * size)) * size + 2 * (size - 1)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        transport = Transport(self.address, self.rate, self.timeout)
        protocol = self._kind(self._path, self.output)
        self._courier = Courier(transport, protocol, self._budget, Answers(self.card.classes))
        self._refused: dict[Fit, ModelError] = {}
        self._background = Background()
        try:
            self._run(self._courier.describe())
            yield
        finally:
            self._courier = None
            self._background.run(transport.close())
            self._background.close()

    def _run[T](self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._background.run(work)
        except (InputError, Incomplete) as error:  # these may quote a label or a name from the server
            error.args = (self.address.hidden(str(error)),)
            raise
