"""What a membership test says, in the terminal and on its page."""

from collections.abc import Iterator

from epsball.core.result import Finding
from epsball.privacy.exposure import Exposure
from epsball.privacy.metrics import RATES, auc_interval, needed
from epsball.report.membership.gate import Decision, leaks, span, strongest_other, without_shared
from epsball.report.phrases import counted, percent

ATTACKS = {
    "loss": "The loss on the record's own class",
    "entropy": "The modified entropy of the answer",
    "correctness": "Whether the model is right",
    "regression": "The loss, against that of non-members as hard as this record",
    "shadow": "Shokri et al.: an attack model for each class",
    "lira-offline": "LiRA, from shadows that lack the record",
    "rmia-offline": "RMIA, from shadows that lack the record",
    "lira": "LiRA, from shadows with and without the record",
    "rmia": "RMIA, from shadows with and without the record",
    "learned": "A likelihood ratio for each record, learned from the shadows",
}
SUPPLIES = {
    "records": "records drawn from those under test",
    "population": "records of the population",
    "noisy": "records of the population, with noise",
    "marginals": "records drawn column by column",
    "synthesised": "records synthesised from queries",
}


def stored(result: Exposure) -> str | None:
    if (held := result.stored) is None:
        return None
    return (
        f"The model itself holds {counted(held.rows, 'training row')}: its {held.holder} keeps them "
        f"{held.purpose}. Whoever has its file can read them, with no attack."
    )


def headline(result: Exposure) -> str:
    if (found := result.found()) is None:
        low, high = auc_interval(*result.sides())
        return (
            "There are too few non-members to say how many members can be found. The AUC is "
            f"{result.auc:.2f} ({low:.2f} to {high:.2f})."
        )
    if found.interval[0] <= found.rate and leaks(result):
        return (
            f"The model leaks, though this attack finds only {percent(found.share)} of members at 1% false "
            "positives."
        )
    if found.interval[0] <= found.rate:
        return (
            f"The attack finds {percent(found.share)} of members at 1% false positives, which chance could "
            "explain."
        )
    return f"An attack finds {percent(found.share)} of members, at 1% false positives."


def rates(result: Exposure) -> Iterator[str]:
    setup = result.setup
    for rate in RATES:
        if (found := result.found(rate)) is None:
            yield (
                f"At {rate * 100:g}% false positives: declined. It takes {needed(rate):,} non-members, and "
                f"there are {setup.non_members:,}."
            )
        else:
            yield (
                f"At {rate * 100:g}% false positives: {found.members:,} of {setup.members:,} members (95% "
                "interval "
                f"{span(found)}), with {found.false_positives:,} of {setup.non_members:,} non-members."
            )


def method(result: Exposure) -> str:
    setup = result.setup
    why = {
        "stand-ins": (
            "It did best on shadows standing in for the model; the real answers played no part in the choice."
        ),
        "rule": "It was chosen by rule, before any answer was seen.",
        "user": "It was asked for.",
    }[setup.chosen_by]
    shadows = ""
    if setup.shadow_data is not None:
        shadows = (
            f" There were {counted(setup.shadows, 'shadow')}, each trained by {setup.recipe} on "
            f"{setup.shadow_size:,} {SUPPLIES[setup.shadow_data]}."
        )
    return f"The attack is '{result.attack}', with an AUC of {result.auc:.3f}. {why}{shadows}"


def accuracy(result: Exposure) -> str:
    inside, outside = map(percent, result.accuracy)
    return f"The model gets {inside} of members right, and {outside} of non-members."


CAVEAT = (
    "A stronger attack may find more, so a low figure is no proof of privacy. The intervals cover the "
    "sampling of records, not retraining."
)


def gate(decision: Decision, limit: float) -> str:
    state = {"pass": "passed", "fail": "failed"}.get(decision.state, decision.state)
    return (
        f"Gate {state}: at most {limit * 100:g}% of members may be found at 1% false positives, and "
        f"{decision.reason}."
    )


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
            "the "
            "figures may measure that difference and not a leak. Take both from one random split."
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
            "records "
            f"seen and unseen they get {theirs} right, and it gets {own}; it is the surer one {surer} of "
            f"the time. {cause}."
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
