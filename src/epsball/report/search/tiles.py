"""The figures at the top of a search's report."""

import math

from epsball.core.result import Outcome
from epsball.report.parts import phrases
from epsball.report.parts.phrases import Tile, percent
from epsball.report.search import tallies
from epsball.report.search.threat import is_bounded
from epsball.report.search.words import interval_of, median_range


def tiles(outcome: Outcome) -> list[Tile]:
    setup, shown, score = outcome.setup, [], phrases.score(outcome.setup)
    if setup.labelled:
        wrong = ~outcome.right
        shown.append(Tile(f"Clean {score}", percent(outcome.clean_accuracy), interval_of(outcome.right)))
        shown.append(
            Tile(
                "Classification error" if setup.only is None else "Missed unchanged",
                percent(float(wrong.mean())),
                interval_of(wrong),
            )
        )
    if outcome.attacked.any():
        hits = outcome.samples.fooled[outcome.attacked]
        name = "Reached the target" if setup.targeted else "Broken, of those attacked"
        shown.append(Tile(name, percent(outcome.success_rate), interval_of(hits)))
    if is_bounded(setup):
        robust, note = percent(outcome.robust_accuracy), interval_of(outcome.unbroken)
        place = len(shown) - setup.targeted
        shown.insert(place, Tile(f"Robust {score}, at most", robust, note))
    if tallies.seeks_smallest(outcome) and math.isfinite(outcome.median_distance):
        median = phrases.size(setup, outcome.median_distance)
        tile = Tile("Median distance, at most", median, median_range(outcome))
        shown.insert(len(shown) - (setup.constrained and bool(outcome.unbroken.any())), tile)
    return shown
