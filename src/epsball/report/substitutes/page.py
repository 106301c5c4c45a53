"""The reports of a transfer and of an extraction."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from epsball.core.result import Setup
from epsball.report import page, plots
from epsball.report import words as usual
from epsball.report.intervals import share_interval
from epsball.report.page import Tile
from epsball.report.result import Result
from epsball.report.substitutes import words
from epsball.substitutes.evidence import Evidence, Share

STAGE_ROWS = 8


def transfer_page(result: Result, evidence: Evidence) -> str:
    def threat_model(setup: Setup) -> dict[str, str]:
        return usual.threat_model(setup) | {"Knowledge": words.holdings(evidence, setup.access)}

    own = {
        "headline": lambda result: words.headline(result, evidence),
        "explanation": lambda result: words.explanation(result, evidence),
        "caveats": words.caveats,
        "threat_model": threat_model,
    }
    right = Share(int(result.right.sum()), result.inputs)
    tiles = tiles_of(
        {
            "Clean accuracy": right if result.setup.labelled else Share(),
            "The copy agrees": evidence.curve[-1].agreement if evidence.curve else Share(),
            "Random changes work": evidence.noise,
            "Transfer rate": evidence.makers[-1].fools[-1],
        }
    )
    extra = [f"eps={result.setup.eps!r}", f"norm={result.setup.norm!r}"]
    extra += ["target=target"] * result.setup.targeted + ["substitutes=substitutes"] * bool(evidence.ready)
    return page.render(
        result,
        "transfer.html",
        words=SimpleNamespace(**vars(usual) | own),
        tiles=tiles,
        budgets=[],  # no input has queries of its own to plot
        call=python_call(result.setup, evidence, extra),
        **learning(evidence),
    )


def extraction_page(result: Any) -> str:
    last, labelled = result.evidence.curve[-1], result.setup.labelled
    shares = {"The model's accuracy": result.right, "The copy's accuracy": last.accuracy} if labelled else {}
    tiles = [
        Tile("Training queries", f"{result.training_queries:,}", f"{result.cost.forward:,} in all"),
        *tiles_of(shares | {"The copy agrees": last.agreement}),
    ]
    call = python_call(result.setup, result.evidence, [])
    template = page.environment().get_template("extraction.html")
    return template.render(
        result=result, setup=result.setup, tiles=tiles, call=call, **learning(result.evidence)
    )


def tiles_of(shares: dict[str, Share]) -> list[Tile]:
    return [
        Tile(name, words.rate(share), words.interval(share)) for name, share in shares.items() if share.total
    ]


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
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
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
