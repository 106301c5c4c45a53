"""The chain's result that users hold."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epsball.report.chain.stages import rate, recovery, stages
from epsball.report.phrases import COUNTED, NORMS, size
from epsball.report.result import Result
from epsball.report.summary import plain
from epsball.workflows.chain.trail import Trail


@dataclass(repr=False, eq=False)
class Chain(Result):
    """The examples are those made through the kept records. `trail` has every stage's figures."""

    trail: Trail = field(kw_only=True)

    @property
    def auc(self) -> float:
        """Of the shadow attack: on the real members where they were given, and on shadows otherwise."""
        return self.trail.attacks["synthesised"].auc

    @property
    def headline(self) -> str:
        setup, fooled = self.setup, self.trail.arms["kept"].fooled
        if not fooled.total:
            return "The model gets every input wrong already, so there was nothing to attack."
        extent = size(setup, setup.radius or 0)
        change = (
            f"changing at most {extent}" if setup.norm in COUNTED else f"within {NORMS[setup.norm]} {extent}"
        )
        return (
            f"From queries alone, the chain fools the model on {rate(fooled)} of the inputs that it gets "
            f"right, {change}."
        )

    def summary(self) -> dict[str, Any]:
        """The contents of results.json."""
        own = {"auc": self.auc, "chain": [each._asdict() for each in stages(self.trail)], "trail": self.trail}
        return super().summary() | {"kind": "chain", "verdict": self.headline} | plain(own)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report, the figures and the examples into `folder`, and return the report's path."""
        from epsball.report.chain.page import render  # Matplotlib is slow to import
        from epsball.report.writing import save

        return save(self, Path(folder), render)

    def __str__(self) -> str:
        return "\n".join(
            [
                self.headline,
                *(
                    f"{number}. {each.name} ({each.queries:,} queries): {each.verdict}. Result: "
                    f"{each.result}. Control: {each.control}."
                    for number, each in enumerate(stages(self.trail), 1)
                ),
                recovery(self.trail.nearness),
                f"It took {self.cost.forward:,} queries in all, controls and checks included.",
                *(f"{'Warning' if each.warning else 'Note'}: {each.text}" for each in self.findings),
            ]
        )

    def __repr__(self) -> str:
        return (
            f"Chain(inputs={self.inputs}, success_rate={self.success_rate:.4g}, auc={self.auc:.4g}, "
            f"queries={self.cost.forward})"
        )

    def _repr_html_(self) -> str:
        from html import escape

        return f'<pre style="white-space: pre-wrap">{escape(str(self))}</pre>'
