"""The result of a transfer."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from epsball.core.result import Outcome
from epsball.report.parts.phrases import Tile
from epsball.report.parts.store import plain
from epsball.report.search.files import reading
from epsball.report.search.result import Result
from epsball.report.substitutes import words
from epsball.substitutes.evidence import Evidence, Share


@dataclass(repr=False, eq=False, kw_only=True)
class TransferResult(Result):
    """A `Result`, with what the examples cost and what they should be held against."""

    evidence: Evidence

    @classmethod
    def of(cls, outcome: Outcome, evidence: Evidence) -> TransferResult:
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

    @property
    def headline(self) -> str:
        return words.headline(self, self.evidence)

    @property
    def explanation(self) -> list[str]:
        return words.explanation(self, self.evidence)

    @property
    def caveats(self) -> list[str]:
        return words.caveats(self)

    @property
    def threat_model(self) -> dict[str, str]:
        return super().threat_model | {"Knowledge": words.holdings(self.evidence, self.setup.access)}

    @property
    def tiles(self) -> list[Tile]:
        evidence, right = self.evidence, Share(int(self.right.sum()), self.inputs)
        return words.share_tiles(
            {
                "Clean accuracy": right if self.setup.labelled else Share(),
                "The copy agrees": evidence.curve[-1].agreement if evidence.curve else Share(),
                "Random changes work": evidence.noise,
                "Transfer rate": evidence.makers[-1].fools[-1],
            }
        )

    def summary(self) -> dict[str, Any]:
        names = ("transfer_rate", "noise_rate", "agreement", "training_queries", "evidence")
        own = plain({name: getattr(self, name) for name in names})
        return super().summary() | {"kind": "transfer", "success_by_queries": [], **own}

    def page(self) -> str:
        from epsball.report.substitutes.page import transfer_page

        return transfer_page(self)

    def __repr__(self) -> str:
        figures = f"transfer_rate={self.transfer_rate:.4g}, noise_rate={self.noise_rate:.4g}"
        state = "" if self.complete else ", complete=False"
        spent = f"training_queries={self.training_queries}"
        return f"TransferResult(inputs={self.inputs}, {figures}, {spent}{state})"


def assemble(folder: Path, summary: dict[str, Any]) -> TransferResult:
    return TransferResult.of(reading.assemble(folder, summary), Evidence.from_json(summary["evidence"]))
