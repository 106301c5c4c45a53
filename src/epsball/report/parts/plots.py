"""Plots as SVG, in one style. Users' text never enters them, so none of it can be read as TeX."""

import io
from collections.abc import Callable

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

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
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(5.2, height), layout="constrained")
        draw(figure.subplots())
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def share_axis(axes: Axes, name: str) -> None:
    axes.set(ylabel=name, ylim=(-0.01, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
