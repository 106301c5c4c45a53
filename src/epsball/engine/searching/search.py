"""A search spends a block's passes. It lives through the job, to carry what it learns to the next block."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from epsball.core.errors import InputError
from epsball.core.protocols import ACCESS, Access, Attack, Stop
from epsball.core.result import Finding, MoveRecord
from epsball.engine.searching.driver import drive
from epsball.engine.searching.oracle import BlockOracle


def require_access(method: str, needed: Access, access: Access) -> None:
    if ACCESS.index(access) < ACCESS.index(needed):
        raise InputError(
            f"{method} needs {needed}, and there are only {access}. "
            f"Choose a method that works from {access}, or run an audit, which chooses for you."
        )


class Search(ABC):
    stop: Stop
    passes: float  # a rough cost per input, for the progress bar and the choice of the model's form
    queries: int | None = None  # the limit per input, where the user sets none
    confidence = 0.0
    gradients = True  # False keeps every query on the model as it is
    through = False  # whether gradients should pass through rounding
    exact = False  # whether it must follow float32's own gradient

    def __init__(self) -> None:
        self.moves: dict[str, MoveRecord] = {}
        self.findings: dict[str, Finding] = {}
        self.stage = "searching"

    @abstractmethod
    def run(self, ask: BlockOracle) -> None: ...

    def note(self, code: str, text: str, warning: bool = False) -> None:
        self.findings[code] = Finding(code, text, warning)

    @contextmanager
    def move(self, ask: BlockOracle, name: str, runs: int) -> Iterator[None]:
        """Book what happens inside under `name`."""
        record, self.stage = self.moves.setdefault(name, MoveRecord(name)), name
        passes, before = ask.meter.passes, ask.ledger.best
        try:
            yield
        finally:
            record.runs += runs
            record.passes += ask.meter.passes - passes
            record.broken += int((ask.ledger.best < before * 0.999).sum())


class Method(Search):
    """One named attack, repeated on the inputs that are still open."""

    def __init__(self, name: str, attack: Attack[Any], restarts: int, stop: Stop, access: Access) -> None:
        super().__init__()
        require_access(name, attack.access, access)
        self.name, self.attack, self.restarts, self.stop = name, attack, restarts, stop
        self.passes = 2 * attack.horizon * restarts
        self.confidence = getattr(attack, "confidence", 0.0)
        self.exact = attack.horizon == 1 or attack.minimises
        self.queries = attack.queries
        self.gradients = attack.access == "gradients"

    def run(self, ask: BlockOracle) -> None:
        ask.single_shot = self.attack.horizon == self.restarts == 1
        for _ in range(self.restarts):
            inputs = ask.ledger.pending()
            with self.move(ask, self.name, len(inputs)):
                drive(ask, self.attack, ask.block.runs(inputs, self.attack.horizon))
                ask.ledger.settle()
