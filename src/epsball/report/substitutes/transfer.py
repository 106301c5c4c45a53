"""The result of a transfer."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from epsball.core.result import Outcome
from epsball.report import store
from epsball.report.result import Result
from epsball.report.substitutes import words
from epsball.report.summary import plain
from epsball.report.words import incompleteness
from epsball.substitutes.evidence import Evidence


@dataclass(repr=False, eq=False, kw_only=True)
class TransferResult(Result):
    """A `Result`, with what the examples cost and what they should be held against."""

    evidence: Evidence

    @classmethod
    def of(cls, outcome: Outcome, evidence: Evidence) -> "TransferResult":
        return cls(**vars(outcome), evidence=evidence)

    @property
    def transfer_rate(self) -> float:
        """The share of attacked inputs whose example fooled the target."""
        return self.success_rate

    @property
    def noise_rate(self) -> float:
        """The same for random changes of that size; NaN where the budget left no queries for them."""
        return self.evidence.noise.rate

    @property
    def agreement(self) -> float:
        """How often the trained copy gives the target's class on unseen inputs; NaN without one."""
        return self.evidence.curve[-1].agreement.rate if self.evidence.curve else math.nan

    @property
    def training_queries(self) -> int:
        return self.evidence.training_queries

    def summary(self) -> dict[str, Any]:
        names = ("transfer_rate", "noise_rate", "agreement", "training_queries", "evidence")
        own: dict[str, Any] = {name: getattr(self, name) for name in names} | {"success_by_queries": []}
        return super().summary() | plain(
            {"kind": "transfer", "verdict": words.headline(self, self.evidence), **own}
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        from epsball.report.substitutes.page import transfer_page  # Matplotlib is slow to import
        from epsball.report.writing import save

        return save(self, Path(folder), lambda result: transfer_page(result, self.evidence))

    def __str__(self) -> str:
        unfinished = incompleteness(self)
        return "\n".join(
            [
                *([f"Incomplete: {unfinished}"] if unfinished else []),
                words.headline(self, self.evidence),
                *words.explanation(self, self.evidence),
                *words.caveats(self),
                *words.findings(self.findings),
                *(gate.sentence(self) for gate in self.gates),
            ]
        )

    def __repr__(self) -> str:
        figures = f"transfer_rate={self.transfer_rate:.4g}, noise_rate={self.noise_rate:.4g}"
        state = "" if self.complete else ", complete=False"
        spent = f"training_queries={self.training_queries}"
        return f"TransferResult(inputs={self.inputs}, {figures}, {spent}{state})"


def load(folder: str | os.PathLike[str]) -> TransferResult:
    def assemble(folder: Path, summary: dict[str, Any]) -> TransferResult:
        return TransferResult.of(store.assemble(folder, summary), Evidence.from_json(summary["evidence"]))

    return store.loaded(folder, assemble)
