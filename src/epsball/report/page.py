"""report.html: one file that needs no network and runs no script."""

import base64
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from epsball.core.model import Preprocessing
from epsball.core.result import Outcome, Setup
from epsball.report import phrases, plots, tallies, words
from epsball.report.gallery import exhibits
from epsball.report.landscape import why
from epsball.report.phrases import percent
from epsball.report.pictures import has_pictures
from epsball.report.records import column_uses
from epsball.report.result import Result

CLASS_ROWS = 15
MATRIX_SIDE = 12


@dataclass(frozen=True)
class Tile:
    name: str
    value: str
    note: str


def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("epsball.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(
        percent=percent,
        number=phrases.number,
        counted=phrases.counted,
        duration=phrases.duration,
        whole="{:,}".format,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    return made


def pages(result: Result) -> Environment:
    made = environment()
    made.filters.update(size=partial(distance, result.setup), name=phrases.short_names(result))
    return made


def render(result: Result, template: str = "report.html", **more: Any) -> str:
    classes, changes = tallies.per_class(result), tallies.changes(result)
    curve, budgets = radius_table(result), tallies.success_by_queries(result)
    shown = dict(
        result=result,
        setup=result.setup,
        words=words,
        smallest=tallies.seeks_smallest(result),
        by_accuracy=by_accuracy(result.setup),
        tiles=tiles(result),
        curve=curve,
        radius_plot=plots.accuracy_against_radius(result) if curve else None,
        budgets=budgets,
        query_plot=plots.success_against_queries(result) if budgets else None,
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
    return pages(result).get_template(template).render(shown | more)


def distance(setup: Setup, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return phrases.size(setup, value) if math.isfinite(value) else "not found"


def by_accuracy(setup: Setup) -> bool:
    """Whether what is left unbroken means anything: given a free hand and any radius at all, nothing is."""
    return setup.eps is not None or setup.stop != "smallest" or setup.constrained


def tiles(outcome: Outcome) -> list[Tile]:
    """The last is the answer to the question that was asked."""
    setup, shown, score = outcome.setup, [], phrases.score(outcome.setup)
    if setup.labelled:
        wrong = ~outcome.right
        shown.append(Tile(f"Clean {score}", percent(outcome.clean_accuracy), words.interval(outcome.right)))
        shown.append(
            Tile(
                "Classification error" if setup.only is None else "Missed unchanged",
                percent(float(wrong.mean())),
                words.interval(wrong),
            )
        )
    if outcome.attacked.any():
        hits = outcome.samples.fooled[outcome.attacked]
        name = "Reached the target" if setup.targeted else "Broken, of those attacked"
        shown.append(Tile(name, percent(outcome.success_rate), words.interval(hits)))
    if words.is_bounded(setup):
        robust, note = percent(outcome.robust_accuracy), words.interval(outcome.unbroken)
        place = len(shown) - setup.targeted
        shown.insert(place, Tile(f"Robust {score}, at most", robust, note))
    if tallies.seeks_smallest(outcome) and math.isfinite(outcome.median_distance):
        median = phrases.size(setup, outcome.median_distance)
        tile = Tile("Median distance, at most", median, words.median_range(outcome))
        shown.insert(len(shown) - (setup.constrained and bool(outcome.unbroken.any())), tile)
    return shown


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


def preprocessing(used: Preprocessing) -> str:
    def listed(values: tuple, between: str) -> str:
        return between.join(f"{value:g}" for value in values)

    steps = []
    if used.resize is not None:
        to = (
            f"a shorter side of {used.resize}" if isinstance(used.resize, int) else listed(used.resize, " × ")
        )
        steps.append(f"resize image files to {to} ({used.interpolation})")
    if used.crop:
        steps.append(f"crop the centre to {listed(used.crop, ' × ')}")
    if used.scale != 1:
        steps.append(f"multiply by {used.scale:g}")
    if used.mean:
        steps.append(f"subtract {listed(used.mean, ', ')}")
    if used.std:
        steps.append(f"divide by {listed(used.std, ', ')}")
    return "; ".join(steps) or "none beyond the model's own"


def python_call(outcome: Outcome) -> str:
    """The call that repeats a run made from Python, as far as the result records it."""
    setup, table = outcome.setup, outcome.records and outcome.records.table
    long_bounds = any(isinstance(end, list) for end in setup.bounds)
    given = {
        "method": setup.method,
        "eps": setup.eps,
        "norm": setup.norm,
        "effort": setup.effort,
        "stop": setup.stop if setup.job == "attack" else None,
        "access": setup.access,
        "queries": setup.query_limit,
        "bounds": None if long_bounds or list(setup.bounds) == [0, 1] else tuple(setup.bounds),
        "grid": None if table else setup.grid,
        "label": table and table.label,
        "constraints": (table and table.constraints) or None,
        "only": None if setup.only is None else outcome.class_name(setup.only),
        "threshold": outcome.card.threshold,
        "seed": setup.seed,
        **setup.settings,
    }
    unrecorded = {
        "y": setup.labelled and given["label"] is None,
        "target=target": setup.targeted,
        "bounds=bounds": long_bounds,
        "mask=mask": outcome.mask is not None,
    }
    arguments = ["model", "x", *(name for name, used in unrecorded.items() if used)]
    arguments += [f"{name}={value!r}" for name, value in given.items() if value is not None]
    return f"epsball.{setup.job}({', '.join(arguments)})"
