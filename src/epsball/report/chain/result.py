"""The chain's result that users hold."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epsball.report.chain.stages import recovery, shortcut, stages
from epsball.report.parts.phrases import COUNTED, NORMS, Tile, remarks, size
from epsball.report.parts.store import plain
from epsball.report.search.files import reading
from epsball.report.search.result import Result
from epsball.report.substitutes.words import rate, share_tiles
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
        own = (
            f"From queries alone, the chain fools the model on {rate(fooled)} of the inputs that it gets "
            f"right, {change}."
        )
        return " ".join(filter(None, [own, shortcut(self.trail)]))

    @property
    def tiles(self) -> list[Tile]:
        trail = self.trail
        rates = {
            "Fooled by random changes": trail.noise,
            "Through random records": trail.arms["random"].fooled,
            "Fooled by the chain": trail.arms["kept"].fooled,
        }
        spent = Tile("Queries, with controls", f"{self.cost.forward:,}", f"of at most {trail.limit:,}")
        return [spent, *share_tiles(rates)]

    def summary(self) -> dict[str, Any]:
        own = {"auc": self.auc, "chain": [each._asdict() for each in stages(self.trail)], "trail": self.trail}
        return super().summary() | {"kind": "chain"} | plain(own)

    def page(self) -> str:
        from epsball.report.chain.page import render

        return render(self)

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
                *remarks(self.findings),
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


def assemble(folder: Path, summary: dict[str, Any]) -> Chain:
    return Chain(**vars(reading.assemble(folder, summary)), trail=Trail.from_json(summary["trail"]))
