"""The membership result that users hold."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from epsball.privacy.evidence import metrics
from epsball.privacy.evidence.exposure import Exposure
from epsball.report.membership import words
from epsball.report.membership.findings import findings
from epsball.report.membership.gate import Decision, decide
from epsball.report.parts.folder import save_whole
from epsball.report.parts.phrases import remarks
from epsball.report.parts.store import stamped


@dataclass(repr=False, eq=False)
class Membership(Exposure):
    """Print it for the verdict; `save` it for the report."""

    @property
    def decision(self) -> Decision | None:
        """Pass, fail or inconclusive, where `fail_over` is set."""
        return None if self.fail_over is None else decide(self, self.fail_over)

    def figures(self, attack: str | None = None) -> dict[str, Any]:
        sides = self.sides(attack)
        return {
            "found": {f"{rate:g}": self.found(rate, attack) for rate in metrics.RATES},
            "auc": metrics.auc(*sides),
            "auc_interval": metrics.auc_interval(*sides),
        }

    def summary(self) -> dict[str, Any]:
        """The contents of results.json."""
        decision = self.decision
        return stamped(
            {
                "kind": "membership",
                "complete": True,
                "stored": self.stored,
                "verdict": words.headline(self),
                "inputs": len(self.scores),
                "attack": self.attack,
                **self.figures(),
                "gate": decision and {"fail_over": self.fail_over, **decision._asdict()},
                "accuracy": self.accuracy,
                "attacks": {
                    name: self.figures(name) | {"on_stand_ins": self.trials.get(name)}
                    for name in self.all_scores
                },
                "most_exposed": self.most_exposed(),
                "contents": self.contents,
                "per_class": self.per_class,
                "overlap": self.shared[self.setup.members :].sum(),
                "blind": self.blind,
                "likeness": self.likeness,
                "findings": findings(self),
                "setup": self.setup,
                "cost": self.cost,
                "model": self.card,
                "provenance": self.provenance,
            }
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report and the scores into `folder`, and return the report's path."""
        from epsball.report.membership.store import write

        return save_whole(folder, partial(write, self))

    def __str__(self) -> str:
        decision = self.decision
        lines = [
            words.stored(self),
            words.headline(self),
            *words.rates(self),
            words.method(self),
            words.accuracy(self),
            words.CAVEAT,
            *remarks(findings(self)),
            decision and words.gate(decision, self.fail_over or 0),
        ]
        return "\n".join(filter(None, lines))

    def __repr__(self) -> str:
        found = self.found()
        share = "None" if found is None else f"{found.share:.4g}"
        return (
            f"Membership(members={self.setup.members}, attack={self.attack!r}, found={share}, "
            f"auc={self.auc:.4g})"
        )
