"""The result that users hold."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epsball.core.landscape import Landscape
from epsball.core.result import Outcome
from epsball.report import tallies, words
from epsball.report.gates import Gate
from epsball.report.summary import summarise


@dataclass(repr=False, eq=False)
class Result(Outcome):
    """What an audit or an attack found. Print it for the verdict; `save` it for the report."""

    gates: list[Gate] = field(default_factory=list)
    landscape: Landscape | None = None  # set by `explain`

    def summary(self) -> dict[str, Any]:
        """The contents of results.json."""
        return summarise(self, self.gates)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report, the figures and the examples into `folder`, and return the report's path.

        A result that is already there moves to `earlier/` inside it. Other files are left alone.
        """
        from epsball.report.writing import save  # Matplotlib alone would slow every import by a second

        return save(self, Path(folder))

    def __str__(self) -> str:
        unfinished = words.incompleteness(self)
        return "\n".join(
            [
                *([f"Incomplete: {unfinished}"] if unfinished else []),
                words.headline(self),
                *words.explanation(self),
                *words.caveats(self),
                *(f"{'Warning' if each.warning else 'Note'}: {each.text}" for each in self.findings),
                *(f"Accuracy after {each.name}: {each.accuracy:.2%}" for each in tallies.stages(self)),
                *(gate.sentence(self) for gate in self.gates),
            ]
        )

    def _repr_html_(self) -> str:
        from epsball.report.notebook import display

        return display(self)

    def __repr__(self) -> str:
        parts = [f"inputs={self.inputs}", f"norm={self.setup.norm!r}"]
        if self.setup.eps is not None:
            parts.append(f"eps={self.setup.eps:.4g}")
        shown = ["clean_accuracy", "median_distance" if self.setup.eps is None else "robust_accuracy"]
        shown += ["success_rate"] if self.setup.targeted else []
        parts += [f"{name}={getattr(self, name):.4g}" for name in shown]
        return f"Result({', '.join(parts)}{'' if self.complete else ', complete=False'})"
