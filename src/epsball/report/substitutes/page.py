"""The reports of a transfer and of an extraction."""

from typing import TYPE_CHECKING, Any

import numpy as np

from epsball.core.result import Setup
from epsball.report.parts import html, plots
from epsball.report.parts.intervals import share_interval
from epsball.report.parts.phrases import Tile
from epsball.report.search.page.report import render
from epsball.report.substitutes import words
from epsball.report.substitutes.extraction import Extraction
from epsball.report.substitutes.transfer import TransferResult
from epsball.substitutes.evidence import Evidence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STAGE_ROWS = 8


def transfer_page(result: TransferResult) -> str:
    setup, evidence = result.setup, result.evidence
    extra = [f"eps={setup.eps!r}", f"norm={setup.norm!r}"]
    extra += ["target=target"] * setup.targeted + ["substitutes=substitutes"] * bool(evidence.ready)
    return render(
        result,
        "transfer.html",
        budgets=[],  # no input has queries of its own to plot
        call=python_call(setup, evidence, extra),
        **learning(evidence),
    )


def extraction_page(result: Extraction) -> str:
    setup, last = result.setup, result.evidence.curve[-1]
    shares = {"The model's accuracy": result.right, "The copy's accuracy": last.accuracy}
    tiles = [
        Tile("Training queries", f"{result.training_queries:,}", f"{result.cost.forward:,} in all"),
        *words.share_tiles((shares if setup.labelled else {}) | {"The copy agrees": last.agreement}),
    ]
    call = python_call(setup, result.evidence, [])
    return html.render(
        "extraction.html", result=result, setup=setup, tiles=tiles, call=call, **learning(result.evidence)
    )


def learning(evidence: Evidence) -> dict[str, Any]:
    stages = [each for each in evidence.curve if each.agreement.total]
    shown = np.unique(np.linspace(0, len(stages) - 1, min(len(stages), STAGE_ROWS)).round().astype(int))
    return {
        "evidence": evidence,
        "rate": words.rate,
        "learned": [stages[at] for at in shown],
        "learning_plot": agreement_against_queries(evidence) if len(stages) > 1 else None,
    }


def agreement_against_queries(evidence: Evidence) -> bytes:
    queries, shares = [each.queries for each in evidence.curve], [each.agreement for each in evidence.curve]
    low, high = np.array([share_interval(each.hits, each.total) for each in shares]).T

    def draw(axes: Axes) -> None:
        axes.fill_between(queries, low, high, color=plots.BLUE, alpha=0.14, linewidth=0)
        axes.plot(queries, [each.rate for each in shares], color=plots.BLUE, marker="o", markersize=4)
        axes.set(xlim=(0, 1.03 * queries[-1]), xlabel="Queries spent")
        axes.locator_params("x", nbins=6, integer=True)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        plots.share_axis(axes, "Agreement")

    return plots.svg(draw)


def python_call(setup: Setup, evidence: Evidence, extra: list[str]) -> str:
    """As far as the result records it."""
    given = {"queries": evidence.budget, "recipe": evidence.recipe if evidence.training_queries else None}
    given |= {"access": setup.access, "seed": setup.seed}
    arguments = ["model", "x", *["y"] * setup.labelled, *extra]
    arguments += [f"{name}={name}" for name, count in evidence.held.items() if count]
    arguments += [f"{name}={value!r}" for name, value in given.items() if value is not None]
    return f"epsball.{setup.job}({', '.join(arguments)})"
