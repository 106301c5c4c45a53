"""The result that users hold."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from epsball.core.landscape import Landscape
from epsball.core.result import Outcome
from epsball.report.parts.folder import save_whole
from epsball.report.parts.phrases import Tile, remarks
from epsball.report.search import tallies, words
from epsball.report.search.files.summary import summarise
from epsball.report.search.gates import Gate
from epsball.report.search.threat import threat_model
from epsball.report.search.tiles import tiles


@dataclass(repr=False, eq=False)
class Result(Outcome):
    """What an audit or an attack found. Print it for the verdict; `save` it for the report."""

    gates: list[Gate] = field(default_factory=list)
    landscape: Landscape | None = None  # set by `explain`

    @property
    def headline(self) -> str:
        return words.headline(self)

    @property
    def explanation(self) -> list[str]:
        """The sentences that must go wherever the headline does."""
        return words.explanation(self)

    @property
    def caveats(self) -> list[str]:
        """Ways in which the question asked is narrower than a reader may suppose."""
        return words.caveats(self)

    @property
    def incompleteness(self) -> str | None:
        return words.incompleteness(self)

    @property
    def threat_model(self) -> dict[str, str]:
        return threat_model(self.setup)

    @property
    def tiles(self) -> list[Tile]:
        """The main figures. The last answers the question that was asked."""
        return tiles(self)

    def summary(self) -> dict[str, Any]:
        """The contents of results.json."""
        return summarise(self, self.headline, self.gates)

    def page(self) -> str:
        """The contents of report.html."""
        from epsball.report.search.page.report import render

        return render(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report, the figures and the examples into `folder`, and return the report's path.

        A result that is already there moves to `earlier/` inside it. Other files are left alone.
        """
        from epsball.report.search.files.writing import write

        return save_whole(folder, partial(write, self))

    def __str__(self) -> str:
        return "\n".join(
            [
                *([] if self.complete else [f"Incomplete: {self.incompleteness}"]),
                self.headline,
                *self.explanation,
                *self.caveats,
                *remarks(self.findings),
                *(f"Accuracy after {each.name}: {each.accuracy:.2%}" for each in tallies.stages(self)),
                *(gate.sentence(self) for gate in self.gates),
            ]
        )

    def _repr_html_(self) -> str:
        from epsball.report.search.page.report import display

        return display(self)

    def __repr__(self) -> str:
        parts = [f"inputs={self.inputs}", f"norm={self.setup.norm!r}"]
        if self.setup.eps is not None:
            parts.append(f"eps={self.setup.eps:.4g}")
        shown = ["clean_accuracy", "median_distance" if self.setup.eps is None else "robust_accuracy"]
        shown += ["success_rate"] if self.setup.targeted else []
        parts += [f"{name}={getattr(self, name):.4g}" for name in shown]
        return f"Result({', '.join(parts)}{'' if self.complete else ', complete=False'})"
