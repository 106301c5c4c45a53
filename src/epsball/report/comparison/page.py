"""A comparison as HTML."""

from typing import TYPE_CHECKING

import numpy as np

from epsball.report.comparison.result import Comparison
from epsball.report.parts import html
from epsball.report.parts.phrases import level
from epsball.report.parts.plots import BLUE, GREY, RED, radius_axes, svg
from epsball.report.search import threat

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = (GREY, BLUE, RED, "#2e8b57", "#8a56b5", "#c98a12", "#159aa8")


def render(comparison: Comparison, template: str) -> str:
    curves = all(each.curve for each in comparison.entries) and len(comparison.entries) <= len(COLOURS)
    return html.render(
        template,
        comparison=comparison,
        training=comparison.training,
        threat=threat,
        css=html.scoped_css(),
        colours=COLOURS,
        radius_plot=accuracy_against_radius(comparison) if curves else None,
    )


def accuracy_against_radius(comparison: Comparison) -> bytes:
    setup, step = comparison.setup, level(comparison.setup)
    curves = [np.array(each.curve) / (step or 1, 1) for each in comparison.entries]
    # One far outlier would squeeze the curves against the axis.
    end = 1.15 * max(np.quantile(curve[:, 0], 0.98) for curve in curves) or 1.0
    end = end if setup.radius is None else setup.radius / (step or 1)

    def draw(axes: Axes) -> None:
        for curve, colour in zip(curves, COLOURS, strict=False):
            axes.step(
                *np.vstack([curve, (max(end, curve[-1, 0]), curve[-1, 1])]).T, where="post", color=colour
            )
        radius_axes(axes, setup, end)

    return svg(draw)
