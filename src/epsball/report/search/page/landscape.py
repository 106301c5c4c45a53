"""The pictures of why attacks work, and the words that go with them."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from PIL.ImageColor import getrgb

from epsball.core.landscape import Landscape
from epsball.core.result import Outcome
from epsball.report.parts.phrases import NORMS, counted, level, number, short_names
from epsball.report.parts.plots import BLUE, GREY, RED, share_axis, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, OWN, REST = "#18212e", "#bfd0ea", "#dcdfe4"
OTHERS = ("#f3b5a6", "#f5dc9b", "#b9dfc0", "#d8c2e8", "#a9dde0")


@dataclass(frozen=True)
class Why:
    plane: bytes
    key: list[tuple[str, str]]  # colours and class names; users' text never enters a plot
    plane_text: str
    distances: bytes
    distances_text: str
    queries: int


def why(outcome: Outcome, land: Landscape | None) -> Why | None:
    if land is None:
        return None
    setup, name = replace(outcome.setup, norm=land.norm), short_names(outcome)
    step = level(setup)
    scale, unit = 1 / (step or 1), NORMS[land.norm] + (", in levels of 255" if step else "")
    painted = colours(land)
    key = [(colour, name(each)) for each, colour in painted.items()]
    if not np.isin(land.regions, list(painted)).all():
        key.append((REST, "others"))
    source = outcome.files[land.at] if outcome.files else f"row {outcome.samples.row[land.at]}"
    marks = "The dot is the input." + ("" if math.isnan(land.example) else " The cross is its example.")
    marks += " The dashed line is the ε-ball." if len(land.ball) else ""
    near, far = (float(np.median(each)) for each in (land.adversarial, land.random))

    def away(median: float) -> str:
        if not math.isfinite(median):
            return "out of reach"
        return f"{number(median * scale)} levels away" if step else f"{number(median)} away"

    ratio = f": {number(round(far / near, 1))} times as far" if 0 < near < far < math.inf else ""
    inputs = len(land.random)
    return Why(
        plane(land, painted, scale, unit),
        key,
        f"The model's answers on a plane through {source if outcome.inputs > 1 else 'this input'}. {marks}",
        distances(land, scale, unit),
        f"{f'At the median of {inputs:,} inputs' if inputs > 1 else 'For ' + counted(inputs, 'input')}, "
        f"the boundary is {away(near)} along the adversarial direction, "
        f"and {away(far)} along a random one{ratio}.",
        land.queries,
    )


def colours(land: Landscape) -> dict[int, str]:
    """The input's own class, then the others in the order met on the way to the example, then by area."""
    classes, areas = np.unique(land.regions, return_counts=True)
    middle = len(land.regions) // 2
    met = dict.fromkeys([*land.regions[middle, middle:].tolist(), *classes[np.argsort(-areas)].tolist()])
    others = [each for each in met if each != land.answer]
    return {land.answer: OWN} | dict(zip(others, OTHERS, strict=False))


def plane(land: Landscape, painted: dict[int, str], scale: float, unit: str) -> bytes:
    picture = np.tile(getrgb(REST), (*land.regions.shape, 1))
    for each, colour in painted.items():
        picture[land.regions == each] = getrgb(colour)
    reach = land.reach * scale

    def draw(axes: Axes) -> None:
        axes.imshow(picture, extent=(-reach, reach, -reach, reach), origin="lower", interpolation="none")
        axes.plot(*(land.ball * scale).T, color=INK, linewidth=1.2, linestyle="--")
        axes.plot([0, land.example * scale], [0, 0], color=INK, linewidth=1)
        axes.plot(0, 0, "o", color=BLUE, markeredgecolor="white", markersize=9)
        axes.plot(land.example * scale, 0, "X", color=RED, markeredgecolor="white", markersize=11)
        axes.set(xlabel=f"Adversarial direction ({unit})", ylabel="A random direction")
        axes.grid(False)
        axes.locator_params(nbins=5, symmetric=True, steps=[1, 2, 5, 10])

    return svg(draw, height=4.0)


def distances(land: Landscape, scale: float, unit: str) -> bytes:
    both = np.concatenate([land.adversarial, land.random]) * scale
    finite = both[np.isfinite(both) & (both > 0)]
    low, high = (np.quantile(finite, 0.02) / 2, finite.max() * 1.5) if len(finite) else (0.1, 1.0)
    low = min(low, high / 20)  # room for two labelled ticks

    def draw(axes: Axes) -> None:
        for found, label, colour in ((land.adversarial, "adversarial", RED), (land.random, "random", GREY)):
            edges = np.array([low, *np.sort(found[np.isfinite(found)] * scale).clip(low), high])
            shares = np.minimum(np.arange(len(edges)), len(edges) - 2) / len(found)
            axes.step(edges, shares, where="post", color=colour, label=f"{label} direction")
        if len(land.ball):
            radius = land.ball[0, 0] * scale
            axes.axvline(radius, color=INK, linewidth=1.2, linestyle="--", label="ε")
        axes.figure.legend(loc="outside upper center", ncols=3, handlelength=1.4, columnspacing=1)
        axes.set(xscale="log", xlabel=f"Distance ({unit})")
        axes.margins(x=0.02)
        axes.xaxis.set_major_formatter(lambda value, _: number(value))
        axes.minorticks_off()
        share_axis(axes, "Inputs with a boundary this close")

    return svg(draw, height=4.0)
