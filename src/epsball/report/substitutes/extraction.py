"""The result of an extraction: the copy, and how good it is."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from epsball.core.model import Card, Model
from epsball.core.result import Cost, Finding, Outcome, Provenance, Setup
from epsball.models import copies
from epsball.models.torch import TorchModel
from epsball.report.parts import folder as folders
from epsball.report.parts.folder import COPY
from epsball.report.parts.intervals import share_interval
from epsball.report.parts.phrases import remarks
from epsball.report.parts.store import rebuilt, stamped, write_report
from epsball.report.substitutes import words
from epsball.substitutes.evidence import Evidence, Share
from epsball.substitutes.student import Student

CONTENTS = (COPY, *folders.CONTENTS)


@dataclass(repr=False, eq=False)
class Extraction:
    """`model` is the copy, ready for `audit` or `transfer`, and `module` is its network."""

    model: Model
    module: nn.Module
    target: str
    right: Share  # the inputs that the target gets right
    evidence: Evidence
    setup: Setup
    cost: Cost
    provenance: Provenance
    findings: list[Finding]
    archive: Callable[[], bytes]

    @classmethod
    def of(cls, outcome: Outcome, evidence: Evidence, student: Student) -> Extraction:
        note = copies.described(outcome.card, outcome.records.table if outcome.records else None)
        model = copies.with_note(TorchModel(student.copy, Card(f"the copy of {outcome.card.name}")), note)
        return cls(
            model, student.copy, outcome.card.name, Share(int(outcome.right.sum()), outcome.inputs), evidence,
            outcome.setup, outcome.cost, outcome.provenance, outcome.findings,
            lambda: copies.archive(student.copy, student.shape, note),
        )  # fmt: skip

    @property
    def agreement(self) -> float:
        """How often the copy gives the target's class, on inputs that it never saw."""
        return self.evidence.curve[-1].agreement.rate

    @property
    def accuracy(self) -> float:
        """The copy's own, on the same inputs. Without labels it is the agreement."""
        return self.evidence.curve[-1].accuracy.rate

    @property
    def training_queries(self) -> int:
        return self.evidence.training_queries

    @property
    def headline(self) -> str:
        share, spent = self.evidence.curve[-1].agreement, self.training_queries
        if not share.total:
            return "The copy's agreement is unknown: the outsider's data holds every input."
        cost = f"After {words.queries(spent)}" if spent else "With no queries"
        return f"{cost}, a copy agrees with the model on {words.rate(share)} of unseen inputs."

    @property
    def explanation(self) -> list[str]:
        said = [words.holdings(self.evidence, self.setup.access), *words.copy_quality(self.evidence)]
        if self.setup.labelled and self.evidence.curve[-1].accuracy.total:
            own = words.rate(self.evidence.curve[-1].accuracy)
            said.append(f"Its accuracy is {own}, and the model's {words.rate(self.right)}.")
        return [*said, "A better method, or better data, may buy a closer copy for the same queries."]

    def summary(self) -> dict[str, Any]:
        """The contents of results.json."""
        share = self.evidence.curve[-1].agreement
        names = ("agreement", "accuracy", "training_queries", "target", "right", "evidence", "setup")
        return stamped(
            {
                "kind": "extraction",
                "complete": True,
                "verdict": self.headline,
                "inputs": self.right.total,
                "clean_accuracy": self.right.rate,
                "queries": self.cost.forward,
                "agreement_interval": share_interval(share.hits, share.total),
                **{name: getattr(self, name) for name in (*names, "findings", "cost", "provenance")},
            }
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write copy.pt2, the report and the figures into `folder`, and return the report's path."""
        from epsball.report.substitutes.page import extraction_page

        def write(stage: Path) -> None:
            (stage / COPY).write_bytes(self.archive())
            write_report(stage, extraction_page(self), self.summary())

        return folders.save_whole(folder, write, CONTENTS)

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.explanation, *remarks(self.findings)])

    def __repr__(self) -> str:
        return f"Extraction(agreement={self.agreement:.4g}, training_queries={self.training_queries})"


def assemble(folder: Path, summary: dict[str, Any]) -> Extraction:
    content = (folder / COPY).read_bytes()
    model = copies.open_exported(folder / COPY, Card(str(folder / COPY)), None, trust=False)
    setup, cost, provenance = (
        rebuilt(kind, summary[kind.__name__.lower()]) for kind in (Setup, Cost, Provenance)
    )
    module = vars(getattr(model, "inner", model))["module"]  # a table's copy wraps the exported one
    return Extraction(
        model, module, summary["target"], Share(**summary["right"]),
        Evidence.from_json(summary["evidence"]), setup, cost, provenance,
        [rebuilt(Finding, each) for each in summary["findings"]], lambda: content,
    )  # fmt: skip
