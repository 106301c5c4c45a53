"""A whole job, wherever its blocks are searched: its progress, its interruption and its outcome."""

import functools
import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from epsball.core.errors import Incomplete, Interrupted
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.core.result import Finding, Outcome, Progress, Provenance
from epsball.core.source import Source
from epsball.engine.checkpoint import Checkpoint
from epsball.engine.closing.collector import Collector
from epsball.engine.closing.outcome import Account, outcome
from epsball.engine.opening.targets import Targets
from epsball.engine.searching.search import Search
from epsball.models.frames import reading


@functools.cache
def versions() -> dict[str, str]:
    libraries = {"torch": str(torch.__version__), "numpy": np.__version__}
    return {"epsball": version("epsball"), "python": platform.python_version(), **libraries}


class Job(ABC):
    """`plan` makes the search, once the model has shown its access. A `brief` job takes one step."""

    device: torch.device  # of the user's rows

    def __init__(
        self,
        model: Model,
        source: Source,
        options: Options,
        plan: Callable[[Access], Search],
        brief: bool = False,
    ) -> None:
        self.model, self.source, self.plan, self.brief = model, source, plan, brief
        self.options = replace(options, queries=model.limit_for(source.size, options.queries))
        self.card = replace(model.card, classes=reading(model, source).card.classes or source.classes)
        self.targets = None if options.target is None else Targets(options.target, self.card, source.size)
        self.collector = Collector()
        self.checkpoint: Checkpoint | None = None

    def run(self, **question: Any) -> Outcome:
        """`question` fills in the job, method, settings and effort of the result's `Setup`."""
        self.started = time.perf_counter()
        self._report("start", 0, 0, 0)
        try:
            self._work(question)
        except (KeyboardInterrupt, Incomplete) as cause:
            error = cause if isinstance(cause, Incomplete) else Interrupted()
            if self.collector.count:
                error.result = replace(self._outcome(question), complete=False, planned=self.source.size)
            raise error from None
        if self.checkpoint is not None:
            self.checkpoint.finish()
        return self._outcome(question)

    @abstractmethod
    def _work(self, question: dict[str, Any]) -> None:
        """Fill the collector, keeping a checkpoint if one was asked for."""

    @abstractmethod
    def _account(self, question: dict[str, Any]) -> Account: ...

    def _resumed(self) -> Finding:
        return Finding(
            "resumed", f"The run was resumed, with {self.collector.count:,} inputs already finished."
        )

    def _report(self, stage: str, done: float, broken: int, passes: int) -> None:
        if self.options.progress:
            self.options.progress(Progress(stage, done, self.source.size, broken, passes))

    def _outcome(self, question: dict[str, Any]) -> Outcome:
        told = self._account(question)
        told.cost.seconds = time.perf_counter() - self.started
        provenance = Provenance(self.model.digest(), self.collector.digest(), dict(versions()))
        tensor = None if self.source.as_numpy else (self.device, self.collector.dtype)
        return replace(outcome(told, self.card, self.source, self.collector, provenance), tensor=tensor)
