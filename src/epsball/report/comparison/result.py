"""The comparison that users hold."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from epsball.core.errors import InputError
from epsball.core.result import Setup
from epsball.report.comparison.pairs import Paired
from epsball.report.parts.folder import save_whole
from epsball.report.parts.phrases import NORMS, percent, size
from epsball.report.parts.store import rebuilt, stamped, write_report
from epsball.report.search.threat import by_distance, radius


@dataclass(frozen=True)
class Entry:
    name: str
    model: str
    search: str
    complete: bool
    figures: dict[str, Any]  # as in its own results.json
    curve: list[list[float]]  # radius and accuracy, after a search for the smallest change
    robust: Paired | None = None  # against the baseline, where both had the same inputs
    clean: Paired | None = None


@dataclass(repr=False)
class Comparison:
    """Results under one threat model, each held against the first. Print it, or `save` it for a report."""

    setup: Setup
    entries: list[Entry]
    warnings: list[str] = field(default_factory=list)
    training: dict[str, Any] | None = None  # how `harden` got from the first to the second

    @property
    def by_distance(self) -> bool:
        return by_distance(self.setup)

    @property
    def complete(self) -> bool:
        return all(each.complete for each in self.entries)

    @property
    def worse(self) -> bool:
        """Whether any result is less robust than the first, by a one-sided paired test at the 5% level."""
        first, *others = self.entries
        for each in others:
            if not self.complete or each.robust is None or each.search != first.search:
                raise InputError(
                    f"Cannot tell whether {each.name} is worse than {first.name}. A paired test needs two "
                    "complete runs of the same search on the same inputs: the same DATA, --rows, --limit, "
                    "--seed and --effort."
                )
        return any(each.robust is not None and each.robust.verdict == "worse" for each in others)

    def figure(self, entry: Entry) -> str:
        if not self.by_distance:
            return percent(entry.figures["robust_accuracy"])
        median = entry.figures["median_distance"]
        return "not found" if median is None else size(self.setup, median)

    def interval(self, entry: Entry) -> str:
        ends = entry.figures["median_distance_interval" if self.by_distance else "robust_accuracy_interval"]
        shown = partial(size, self.setup) if self.by_distance else percent
        return "" if None in ends else " to ".join(map(shown, ends))

    @property
    def figure_name(self) -> str:
        return f"Median {NORMS[self.setup.norm]} distance" if self.by_distance else "Robust accuracy"

    @property
    def headline(self) -> str:
        what = self.figure_name + ("" if self.setup.radius is None else f" within {radius(self.setup)}")
        if self.training:
            return f"{what} went from {' to '.join(map(self.figure, self.entries))}."
        return f"{what}: {', '.join(f'{self.figure(each)} for {each.name}' for each in self.entries)}."

    def table(self) -> list[list[str]]:
        rows = [["", "Inputs", "Clean accuracy", f"{self.figure_name}, at most"]]
        for each in self.entries:
            clean = percent(each.figures["clean_accuracy"])
            rows.append([each.name, f"{each.figures['inputs']:,}", clean, self.figure(each)])
        return rows

    def sentences(self) -> list[str]:
        said = []
        for each in self.entries[1:]:
            for what, pair in (("robustness", each.robust), ("clean accuracy", each.clean)):
                if pair is None:
                    continue
                low, high = (f"{100 * end:+.1f}" for end in pair.interval)
                change = (
                    "" if self.by_distance and pair is each.robust else f"; {low} to {high} points at 95%"
                )
                p = min(pair.p_worse, pair.p_better)
                pairing = f"{each.name} against {self.entries[0].name}, {what}"
                said.append(
                    f"{what.capitalize() if self.training else pairing}: {pair.verdict} (better on "
                    f"{pair.better:,} of {pair.inputs:,}, worse on {pair.worse:,}{change}; "
                    f"one-sided p {'< 0.001' if p < 0.001 else f'= {p:.2g}'})."
                )
        return said

    def summary(self) -> dict[str, Any]:
        """The contents of results.json. The figures at its top are the last entry's."""
        kind = "hardening" if self.training else "comparison"
        head = {"kind": kind, "verdict": self.headline, "complete": self.complete}
        ends = {"before": self.entries[0].figures, "after": self.entries[-1].figures} if self.training else {}
        return stamped(head | self.entries[-1].figures | ends | vars(self))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write report.html and results.json into `folder`, and return the report's path."""
        return save_whole(folder, self.write)

    def write(self, stage: Path) -> None:
        from epsball.report.comparison.page import render

        write_report(stage, render(self, "comparison.html"), self.summary())

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
            for row in rows
        ]
        return "\n".join(
            [self.headline, *lines, *self.sentences(), *(f"Warning: {w}" for w in self.warnings)]
        )

    def __repr__(self) -> str:
        return f"Comparison({self.headline!r})"

    def _repr_html_(self) -> str:
        from epsball.report.comparison.page import render

        return render(self, "comparison_notebook.html")


def assemble(folder: Path, summary: dict[str, Any]) -> Comparison:
    entries = [
        rebuilt(Entry, each | {key: each[key] and Paired(**each[key]) for key in ("robust", "clean")})
        for each in summary["entries"]
    ]
    return Comparison(rebuilt(Setup, summary["setup"]), entries, summary["warnings"], summary["training"])
