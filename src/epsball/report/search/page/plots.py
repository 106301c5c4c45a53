"""The plots of a search."""

import math
from typing import TYPE_CHECKING

import numpy as np

from epsball.core.result import Outcome
from epsball.report.parts.intervals import share_interval
from epsball.report.parts.phrases import level, size
from epsball.report.parts.plots import BLUE, GREY, RED, radius_axes, share_axis, svg
from epsball.report.search import tallies

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def accuracy_against_radius(outcome: Outcome) -> bytes:
    setup = outcome.setup
    radii, accuracy = np.array(tallies.accuracy_by_radius(outcome)).T
    # One far outlier would squeeze the rest of the curve against the axis.
    bulk = radii[np.argmax(accuracy - accuracy[-1] <= 0.02 * (accuracy[0] - accuracy[-1]))]
    end = setup.radius or 1.15 * bulk or 1.0
    scale = 1 / (level(setup) or 1)
    radii, accuracy = np.append(radii, max(end, radii[-1])) * scale, np.append(accuracy, accuracy[-1])
    low, high = np.array([share_interval(round(a * outcome.inputs), outcome.inputs) for a in accuracy]).T

    def draw(axes: Axes) -> None:
        axes.fill_between(radii, low, high, step="post", color=BLUE, alpha=0.14, linewidth=0)
        axes.step(radii, accuracy, where="post", color=BLUE)
        if math.isfinite(median := outcome.median_distance):
            axes.axvline(median * scale, color=RED, linewidth=1, linestyle="--", label="median")
            axes.legend(loc="upper right")
        radius_axes(axes, setup, end * scale)

    return svg(draw)


def success_against_queries(outcome: Outcome) -> bytes:
    most = max(tallies.most_queries(outcome), 2)
    budgets = np.unique(np.geomspace(1, most, 400).round())
    # Without a radius any other class's input is a success, so sizes tell more than the first success does.
    lines: list[tuple[float | None, str, str]] = [(None, "any size", RED)]
    if tallies.seeks_smallest(outcome) and math.isfinite(median := outcome.median_distance):
        sizes = ((2 * median, GREY), (median, BLUE))
        lines += [(each, f"within {size(outcome.setup, each)}", colour) for each, colour in sizes]

    def draw(axes: Axes) -> None:
        for within, name, colour in lines:
            cost = np.sort(tallies.success_cost(outcome, within))
            success = np.searchsorted(cost, budgets, side="right") / len(cost)
            axes.step(budgets, success, where="post", color=colour, label=name)
        if len(lines) > 1:
            axes.figure.legend(loc="outside upper center", ncols=3, handlelength=1, columnspacing=1)
        axes.set(xscale="log", xlim=(1, most), xlabel="Queries for each input")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        share_axis(axes, "Inputs broken")

    return svg(draw)


def signal(original: np.ndarray, example: np.ndarray) -> bytes:
    def draw(axes: Axes) -> None:
        axes.plot(example, color=RED, linewidth=1, label="example")
        axes.plot(original, color=BLUE, linewidth=1, label="original")
        axes.margins(x=0)
        axes.figure.legend(loc="outside upper right", ncols=2, handlelength=1, reverse=True)

    return svg(draw, height=2.0)
