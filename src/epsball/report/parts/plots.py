"""Plots as SVG, in one style. Users' text never enters them, so none of it can be read as TeX.

Matplotlib takes half a second to import and many reports have no plot, so only `svg` imports it.
"""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

from epsball.core.result import Setup
from epsball.report.parts.phrases import COUNTED, NORMS, level, score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, RED, GREY = "#2458a6", "#c2452d", "#5b6675"
STYLE = {
    "font.size": 11,
    "text.color": GREY,
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#c5ccd6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf2",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "svg.hashsalt": "epsball",  # the same result gives the same file
}


def svg(draw: Callable[[Axes], None], height: float = 3.2) -> bytes:
    """Draws without pyplot and in its own style, so the user's figures and settings play no part."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(5.2, height), layout="constrained")
        draw(figure.subplots())
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def share_axis(axes: Axes, name: str) -> None:
    axes.set(ylabel=name, ylim=(-0.01, 1.02))
    axes.yaxis.set_major_formatter("{x:.0%}")


def radius_axes(axes: Axes, setup: Setup, end: float) -> None:
    """For accuracy against radius. Where `level` gives a step, radii are counted in those."""
    counted = "cell" if setup.table and setup.norm in COUNTED else COUNTED.get(setup.norm)
    unit = ", in levels of 255" if level(setup) else f", in {counted}s" if counted else ""
    axes.set(xlim=(0, end), xlabel=f"{NORMS[setup.norm]} radius{unit}")
    axes.locator_params("x", nbins=6, integer=bool(unit), steps=[1, 2, 5, 10])
    share_axis(axes, f"{score(setup).capitalize()}, at most")
