"""The report of a search, and its short form for a notebook."""

import math
from typing import Any

import numpy as np

from epsball.core.result import Outcome, Setup
from epsball.report.parts import html, phrases
from epsball.report.parts.pictures import has_pictures
from epsball.report.search import tallies
from epsball.report.search.columns import column_uses
from epsball.report.search.page import plots
from epsball.report.search.page.gallery import exhibits
from epsball.report.search.page.landscape import why
from epsball.report.search.page.repeat import preprocessing, python_call
from epsball.report.search.result import Result
from epsball.report.search.threat import by_distance, introduction

CLASS_ROWS = 15
MATRIX_SIDE = 12
IN_A_NOTEBOOK = 4  # examples


def context(result: Result) -> dict[str, Any]:
    """What every template about a search needs."""
    return {"result": result, "setup": result.setup, "names": phrases.short_names(result)}


def render(result: Result, template: str = "search.html", **more: Any) -> str:
    classes, changes = tallies.per_class(result), tallies.changes(result)
    shown = dict(
        smallest=tallies.seeks_smallest(result),
        by_accuracy=by_accuracy(result.setup),
        introduction=introduction(result.setup),
        curve=radius_table(result),
        budgets=tallies.success_by_queries(result),
        why=why(result, result.landscape),
        columns=column_uses(result),
        stages=tallies.stages(result),
        gallery=exhibits(result),
        has_pictures=has_pictures(result),
        class_total=len(classes),
        classes=weakest(classes, result.setup) if len(classes) > CLASS_ROWS else classes,
        changes=changes,
        matrix=matrix(changes),
        preprocessing=preprocessing(result.card.preprocessing),
        call=python_call(result),
        score=phrases.score(result.setup),
    )
    return html.render(template, **context(result) | shown | more, plots=plots)


def display(result: Result) -> str:
    """For a notebook."""
    shown = {"gallery": exhibits(result)[:IN_A_NOTEBOOK], "why": why(result, result.landscape)}
    return html.render("search_notebook.html", **context(result), **shown, css=html.scoped_css())


def by_accuracy(setup: Setup) -> bool:
    """Whether what is left unbroken means anything: given a free hand and any radius at all, nothing is."""
    return not by_distance(setup) or setup.constrained


def radius_table(outcome: Outcome) -> list[tuple[float, float]]:
    """The curve at the radii that break a tenth, a quarter, ... of what was broken."""
    found = outcome.samples.distance[tallies.broken(outcome)]
    if not (tallies.seeks_smallest(outcome) and len(found)):
        return []
    radii = np.unique(np.quantile(found, [0.1, 0.25, 0.5, 0.75, 0.9], method="inverted_cdf"))
    return [(radius, tallies.accuracy_at(outcome, radius)) for radius in [0.0, *radii.tolist()]]


def weakest(classes: list[tallies.ClassTally], setup: Setup) -> list[tallies.ClassTally]:
    def strength(each: tallies.ClassTally) -> tuple[float, int]:
        if not by_accuracy(setup):
            return each.median_distance or math.inf, -each.right
        return each.not_broken / each.inputs, -each.right

    return sorted(classes, key=strength)[:CLASS_ROWS]


def matrix(changes: list[tallies.Change]) -> dict | None:
    """The changes as a grid, where one is small enough to read and full enough to be worth it."""
    classes = sorted({number for each in changes for number in (each.label, each.became)})
    if not (len(classes) <= MATRIX_SIDE and len(changes) > max(len(classes), 4)):
        return None
    return {"classes": classes, "counts": {(each.label, each.became): each.count for each in changes}}
