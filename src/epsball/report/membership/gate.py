"""The release decision. It rests on intervals, so that too little data never passes."""

from typing import Literal, NamedTuple

from epsball.privacy.evidence.exposure import Exposure
from epsball.privacy.evidence.metrics import RATES, Found, auc_interval, found_at, needed
from epsball.report.parts.phrases import percent

DOUBT = 0.05
CLEAR_AUC = 0.52


class Decision(NamedTuple):
    state: Literal["pass", "fail", "inconclusive"]
    reason: str


def span(found: Found) -> str:
    return f"{percent(found.interval[0])} to {percent(found.interval[1])}"


def strongest_other(result: Exposure) -> tuple[str, Found] | None:
    """The attack with the highest lower bound, widened for having been picked from several."""
    others = [name for name in result.all_scores if name != result.attack]
    each = {name: found_at(*result.sides(name), RATES[0], DOUBT / len(others)) for name in others}
    supported = [(name, found) for name, found in each.items() if found is not None]
    return max(supported, key=lambda pair: pair[1].interval[0], default=None)


def without_shared(result: Exposure) -> Found | None:
    """A non-member with a twin among the members scores like one, and so raises the threshold."""
    inside, outside = result.sides()
    return found_at(inside, outside[~result.shared[len(inside) :]], RATES[0])


def leaks(result: Exposure) -> bool:
    """Whether members clearly score higher on the whole, whatever is found at a low rate."""
    doubt = DOUBT / len(result.all_scores)
    return any(auc_interval(*result.sides(name), doubt)[0] > CLEAR_AUC for name in result.all_scores)


def decide(result: Exposure, limit: float) -> Decision:
    found, setup = result.found(), result.setup
    if result.stored is not None and result.stored.rows > limit * setup.train_size:
        return Decision("fail", f"the model itself holds {result.stored.rows:,} training rows")
    if found is None:
        return Decision(
            "inconclusive", f"that takes {needed(RATES[0])} non-members, and there are {setup.non_members}"
        )
    if found.interval[0] > limit:
        return Decision("fail", f"the interval is {span(found)}")
    if (other := strongest_other(result)) and other[1].interval[0] > limit:
        return Decision("fail", f"the {other[0]} attack finds {span(other[1])}")
    if found.interval[1] > limit:
        return Decision("inconclusive", f"the interval is {span(found)}. More records would narrow it")
    if other and other[1].share > limit:
        return Decision(
            "inconclusive", f"the {other[0]} attack finds {span(other[1])}. More records would narrow that"
        )
    if (apart := without_shared(result)) is None or apart.interval[1] > limit:
        return Decision("inconclusive", "records that are in both sets may hide a leak")
    if result.blind is not None and result.blind.told_apart:
        return Decision("inconclusive", "the sets differ without the model, which may hide a leak")
    if (result.likeness is None or not result.likeness.alike) and leaks(result):
        return Decision(
            "inconclusive",
            "members do score higher, but only shadows like the model can show how many are exposed",
        )
    if not setup.labelled:
        return Decision("inconclusive", "without true labels the attacks are too weak to show it")
    return Decision("pass", f"the interval is {span(found)}")
