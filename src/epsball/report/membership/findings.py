"""What casts doubt on a membership test's figures, or limits them."""

from collections.abc import Iterator

from epsball.core.result import Finding
from epsball.privacy.evidence.exposure import Exposure
from epsball.report.membership.gate import span, strongest_other, without_shared
from epsball.report.parts.phrases import percent


def findings(result: Exposure) -> list[Finding]:
    """Those of the run, and those that follow from its figures. Warnings come first."""
    return sorted([*doubts(result), *limits(result), *result.findings], key=lambda each: not each.warning)


def doubts(result: Exposure) -> Iterator[Finding]:
    setup, found = result.setup, result.found()
    if twins := int(result.shared[setup.members :].sum()):
        apart = without_shared(result)
        then = "" if apart is None else f" Without them, {percent(apart.share)} of members are found."
        text = (
            f"The sets overlap: {twins:,} of the {setup.non_members:,} non-members are also among the "
            f"members, which can hide a leak.{then}"
        )
        yield Finding("overlap", text, warning=True)
    if result.blind is not None and result.blind.told_apart:
        text = (
            f"Members and non-members can be told apart without the model (AUC {result.blind.auc:.2f}), so "
            "the figures may measure that difference and not a leak. Take both from one random split."
        )
        yield Finding("shift", text, warning=True)
    if (like := result.likeness) is not None and not like.alike:
        theirs, own = (" and ".join(map(percent, each)) for each in (like.accuracy, result.accuracy))
        surer = " and ".join(f"{each:.0%}" for each in like.surer)
        cause = "Check that train is its recipe, and that the members are its training data"
        if setup.shadow_data not in ("records", "population"):
            cause = "That is usual when they train on made-up records"
        elif not 0.8 < (setup.shadow_size or 0) / setup.train_size < 1.25:
            cause = (
                f"They trained on {setup.shadow_size:,} records and it on {setup.train_size:,}; a "
                "population can close that gap"
            )
        text = (
            "The shadows do not behave like the model, so the attacks may be weaker than they could be. On "
            f"records seen and unseen they get {theirs} right, and it gets {own}; it is the surer one "
            f"{surer} of the time. {cause}."
        )
        yield Finding("unlike-shadows", text, warning=True)
    if found is not None and (other := strongest_other(result)) and other[1].interval[0] > found.interval[1]:
        text = (
            f"On the real answers the {other[0]} attack finds more: {percent(other[1].share)} of members "
            f"({span(other[1])})."
        )
        yield Finding("stronger-attack", text, warning=True)


def limits(result: Exposure) -> Iterator[Finding]:
    setup = result.setup
    if not setup.labelled:
        text = (
            "The records have no labels, so the model's own predictions served. That hides its mistakes, "
            "which give most away."
        )
        yield Finding("unlabelled", text, warning=True)
    if setup.access == "labels":
        text = (
            "Only labels were read, so the score is label-only: how many blurred copies of a record keep its "
            "label. Whoever sees the model's scores may find many more members."
        )
        yield Finding("labels-only", text, warning=True)
    if not setup.shadows:
        mend = (
            "Give the recipe with --train"
            if "regression" in result.all_scores
            else "Give the records too, and the recipe with --train"
        )
        mend = mend if setup.recipe is None else "Raise --shadows"
        yield Finding(
            "no-shadows",
            f"No shadows were trained, and attacks with shadows often find far more. {mend}.",
            warning=True,
        )
    if result.cost.shadows_reused:
        yield Finding(
            "reused",
            f"{result.cost.shadows_reused:,} of the shadows were kept from an earlier run with the same "
            "data and recipe.",
        )
