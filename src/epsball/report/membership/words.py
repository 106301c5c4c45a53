"""What a membership test says, in the terminal and on its page."""

from collections.abc import Iterator

from epsball.privacy.evidence.exposure import Exposure
from epsball.privacy.evidence.metrics import RATES, auc_interval, needed
from epsball.report.membership.gate import Decision, leaks, span
from epsball.report.parts.phrases import counted, percent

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
                f"interval {span(found)}), with {found.false_positives:,} of {setup.non_members:,} "
                "non-members."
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
