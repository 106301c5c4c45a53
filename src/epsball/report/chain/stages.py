"""Each stage of the chain beside its control, and whether it added anything."""

from typing import NamedTuple

import numpy as np

from epsball.report.comparison.pairs import LEVEL, Paired
from epsball.report.parts.intervals import share_interval
from epsball.report.parts.phrases import counted
from epsball.report.substitutes.words import rate
from epsball.substitutes import Share
from epsball.workflows.chain.nearness import Nearness
from epsball.workflows.chain.trail import Arm, Harvest, Trail

HELPS, NOTHING, HARMS = "helps", "adds nothing", "worse than its control"


class Stage(NamedTuple):
    name: str
    queries: int  # its control's among them
    result: str
    control: str
    verdict: str


def paired(arm: Arm) -> str:
    """Against the next arm, on the inputs where the two differ."""
    outcomes = np.repeat([1.0, 0.0], [arm.wins, arm.losses])
    return {"better": HELPS, "worse": HARMS}.get(Paired.of(1 - outcomes, outcomes).verdict, NOTHING)


def apart(own: tuple[float, ...] | list[float], control: tuple[float, ...] | list[float]) -> str:
    return HELPS if own[0] > control[1] else HARMS if own[1] < control[0] else NOTHING


def shares(own: Share, control: Share) -> str:
    return apart(share_interval(own.hits, own.total), share_interval(control.hits, control.total))


def brought(harvest: Harvest, arm: Arm) -> str:
    return (
        f"{counted(harvest.sure, 'confident record')} of {harvest.classes:,} classes; a substitute on all "
        f"{arm.records:,} fools {rate(arm.fooled)}"
    )


def stages(trail: Trail) -> list[Stage]:
    kept, unfiltered, random = (trail.arms[name] for name in ("kept", "unfiltered", "random"))
    attack, on_random, loss = (trail.attacks[name] for name in ("synthesised", "random", "loss"))
    where = "on the real members" if trail.on_real_members else "on shadows that it had not seen"
    taken = (
        ""
        if trail.taken == kept.records
        else f" (it took {trail.taken:,} for training data, and half are always kept)"
    )
    return [
        Stage(
            "Synthesise records",
            trail.synthesised.queries + trail.random.queries,
            brought(trail.synthesised, unfiltered),
            f"as many queries ({trail.random.queries:,}) on random records: {brought(trail.random, random)}",
            paired(unfiltered),
        ),
        Stage(
            "Train shadows and the attack model",
            trail.measuring_queries,
            f"AUC {attack.auc:.3f} {where}",
            f"shadows on random records: {on_random.auc:.3f}; the loss alone, with no shadows: "
            f"{loss.auc:.3f}",
            apart(attack.interval, max(on_random, loss, key=lambda each: each.auc).interval),
        ),
        Stage(
            "Keep what looks like training data",
            unfiltered.queries,
            f"{kept.records:,} of {unfiltered.records:,} kept{taken}; a substitute on them fools "
            f"{rate(kept.fooled)}",
            f"no filter: {rate(unfiltered.fooled)}",
            paired(kept),
        ),
        Stage(
            "Train a substitute",
            random.queries,
            f"it gives the model's class on {rate(kept.agreement)} of inputs",
            f"one trained on the random records: {rate(random.agreement)}",
            shares(kept.agreement, random.agreement),
        ),
        Stage(
            "Make examples and try them",
            kept.queries,
            f"{kept.fooled.hits:,} of {kept.fooled.total:,} fool the model: {rate(kept.fooled)}",
            f"random changes of the same size: {rate(trail.noise)}",
            shares(kept.fooled, trail.noise),
        ),
    ]


def shortcut(trail: Trail) -> str | None:
    """Where a simpler way did clearly better, the chain's own figure understates what an outsider can do."""
    ways = {
        "Without its filter, it fools": trail.arms["unfiltered"].fooled,
        "A substitute trained on random records fools": trail.arms["random"].fooled,
        "Random changes fool": trail.noise,
    }
    way, fooled = max(ways.items(), key=lambda each: each[1].rate if each[1].total else 0)
    return f"{way} {rate(fooled)}." if shares(trail.arms["kept"].fooled, fooled) == HARMS else None


def recovery(near: Nearness | None) -> str:
    if near is None:
        return (
            "To learn whether the kept records lie near the real training records, give those with --members."
        )
    figures = (
        f"the nearest real record is a member for {near.share:.0%} of them, where chance gives 50% "
        f"(p = {near.p_value:.2g}, among {near.compared:,} members and as many others)"
    )
    if near.p_value < LEVEL:
        return f"The kept records lie nearer to the training set than to other real records: {figures}."
    return (
        f"The kept records lie no nearer to the training set than to other real records: {figures}. They "
        "imitate the classes, with no sign of recovering anyone."
    )
