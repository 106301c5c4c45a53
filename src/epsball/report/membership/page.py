"""The membership report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from epsball.core.space import Layout
from epsball.privacy.evidence import metrics
from epsball.report.membership import words
from epsball.report.membership.findings import findings
from epsball.report.membership.gate import span
from epsball.report.membership.result import Membership
from epsball.report.parts import html
from epsball.report.parts.intervals import share_interval
from epsball.report.parts.phrases import Tile, percent
from epsball.report.parts.pictures import png, to_bytes
from epsball.report.parts.plots import BLUE, GREY, RED, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASS_ROWS = 15
PRIOR = 0.1  # the share of members among the records that an attacker tries, for the example of precision


def render(result: Membership) -> str:
    found = result.found()
    accused = 0 if found is None else PRIOR * found.share + (1 - PRIOR) * found.rate
    classes = sorted(
        result.per_class, key=lambda each: (-(each.found or 0) / max(1, each.members), -(each.auc or 0))
    )
    return html.render(
        "membership.html",
        result=result,
        setup=result.setup,
        words=words,
        decision=result.decision,
        findings=findings(result),
        tiles=list(tiles(result)),
        roc=roc(result),
        precision=None if found is None else PRIOR * found.share / accused,
        attacks={name: result.figures(name) for name in words.ATTACKS if name in result.all_scores},
        classes=classes[:CLASS_ROWS],
        share_interval=share_interval,
        exposed=list(exposed(result)),
    )


def tiles(result: Membership) -> Iterator[Tile]:
    for rate in metrics.RATES:
        name, found = f"Members found at {rate * 100:g}% false positives", result.found(rate)
        if found is None:
            yield Tile(name, "Declined", f"it takes {metrics.needed(rate):,} non-members")
        else:
            yield Tile(name, percent(found.share), f"95% interval {span(found)}")
    low, high = metrics.auc_interval(*result.sides())
    yield Tile("AUC, where chance has 0.5", f"{result.auc:.3f}", f"95% interval {low:.3f} to {high:.3f}")


def roc(result: Membership) -> bytes:
    least = min(0.01, 1 / result.setup.non_members)
    lines = {"loss": GREY, "shadow": RED} | {result.attack: BLUE}

    def draw(axes: Axes) -> None:
        axes.plot([least, 1], [least, 1], color=GREY, linewidth=1, linestyle=":", label="chance")
        for name, colour in lines.items():
            if name in result.all_scores:
                inside, outside = result.sides(name)
                rates = np.geomspace(least, 1, 300)
                # The best that each rate allows, with nothing drawn through a tie.
                thresholds = np.append(np.sort(outside)[::-1], -np.inf)[
                    (rates * len(outside) + 1e-9).astype(int)
                ]
                shares = (1 - np.searchsorted(np.sort(inside), thresholds, "right") / len(inside)).clip(
                    least / 2
                )
                width = 2 if name == result.attack else 1.2
                axes.step(rates, shares, where="post", color=colour, linewidth=width, label=name)
        axes.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.1))
        axes.set(xlabel="False positives", ylabel="Members found")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        axes.minorticks_off()
        axes.figure.legend(loc="outside upper center", ncols=4, handlelength=1, columnspacing=1, reverse=True)

    return svg(draw, height=3.9)


def exposed(result: Membership) -> Iterator[dict[str, Any]]:
    inside, outside = result.sides()
    for row, score in zip(result.most_exposed().tolist(), np.sort(inside)[::-1], strict=False):
        record = {"row": row, "score": score, "rivals": int((outside >= score).sum())}
        yield record | (shown(result.contents[row]) if row in result.contents else {})


def shown(contents: dict[str, Any]) -> dict[str, Any]:
    record = {"label": contents["class"], "picture": None}
    if "cells" in contents:
        return record | {"text": ", ".join(f"{name}: {cell}" for name, cell in contents["cells"].items())}
    values = torch.tensor(contents["values"]).float()
    image = Layout.of(tuple(values.shape)).to_space(values[None])[0]
    if image.ndim != 3 or len(image) > 4:
        return record | {"text": ", ".join(f"{each:g}" for each in values.flatten()[:200].tolist())}
    shares = (image - image.min()) / (image.max() - image.min()).clamp_min(1e-30)
    return record | {"picture": png(to_bytes(shares.movedim(0, -1).numpy()))}
