"""The verdict and the threat model in plain words. A failed attack proves nothing, and they say so."""

import math

import numpy as np

from epsball.core.result import Outcome, Setup
from epsball.report import tallies
from epsball.report.intervals import median_interval, share_interval
from epsball.report.phrases import COUNTED, NORMS, counted, level, number, percent, score, size
from epsball.report.records import column_uses

ACCESS = {
    "gradients": "The attacker knows the model's weights and can take its gradients.",
    "scores": "The attacker can only send inputs and read the model's scores.",
    "labels": "The attacker can only send inputs and read the predicted class.",
}


def interval(hits: np.ndarray) -> str:
    low, high = share_interval(int(hits.sum()), len(hits))
    return f"95% interval {percent(low)} to {percent(high)}"


def median_range(outcome: Outcome) -> str:
    low, high = median_interval(tallies.distances(outcome)[outcome.attacked])
    if math.isfinite(high):
        return f"95% interval {size(outcome.setup, low)} to {size(outcome.setup, high)}"
    if 0 < low < math.inf:
        return f"95% interval from {size(outcome.setup, low)} up"
    return "too few examples for an interval"


def radius(setup: Setup) -> str:
    """`L∞ 7/255`: the radius in effect."""
    assert setup.radius is not None
    return f"{NORMS[setup.norm]} {size(setup, setup.radius)}"


def radius_in_effect(setup: Setup) -> str | None:
    """What the radius asked for comes to, where changes come in whole steps."""
    if setup.eps is None or setup.radius is None:
        return None
    if step := level(setup):
        return f"A radius of {setup.eps:.4g} allows {counted(round(setup.radius / step), 'whole level')}."
    if setup.norm in COUNTED and setup.radius != setup.eps:
        return f"A radius of {setup.eps:g} allows {size(setup, setup.radius)}."
    return None


def is_bounded(setup: Setup) -> bool:
    """Whether the attacker has limits, so that an input which was not broken means something."""
    return setup.eps is not None or setup.constrained


def headline(outcome: Outcome) -> str:
    setup, attacked = outcome.setup, int(outcome.attacked.sum())
    hits = int(tallies.broken(outcome).sum())
    part = f"{hits:,} of {counted(attacked, 'input')}"
    if attacked == 0:
        why = (
            "no input has a target that is new to it"
            if setup.targeted
            else "the model gets every input wrong"
        )
        return f"There was nothing to attack: {why}."
    if (
        setup.eps is None
        and tallies.seeks_smallest(outcome)
        and not (setup.constrained and (hits < attacked or setup.only is not None))
    ):
        if not math.isfinite(outcome.median_distance):
            return f"The search fooled the model on {part}: too few for a median."
        effect = "makes the model give the target class" if setup.targeted else "fools the model"
        share = (
            "the one input attacked"
            if attacked == 1
            else f"at least half of the {attacked:,} inputs attacked"
        )
        return (
            f"A change of {size(setup, outcome.median_distance)} in {NORMS[setup.norm]} {effect} on {share}."
        )
    limits = "the constraints" if setup.table else "the mask"
    within = f"Within {limits}" if setup.constrained else "With no radius set"
    if setup.eps is not None:
        within = f"Within {radius(setup)}" + f" and {limits}" * setup.constrained
    if setup.targeted:
        return f"{within}, the model was made to give the target class on {part}."
    if hits == 0:
        return f"{within}, the model was not broken on any of the inputs attacked."
    if not setup.labelled:
        return f"{within}, the model was made to change its answer on {part}."
    before, after = percent(outcome.clean_accuracy), percent(outcome.robust_accuracy)
    what = "accuracy" if setup.only is None else f"recall of class {outcome.class_name(setup.only)}"
    return f"{within}, {what} falls from {before} to {'at most ' if outcome.robust_accuracy else ''}{after}."


def explanation(outcome: Outcome) -> list[str]:
    """The sentences that must go wherever the headline does."""
    setup, attacked = outcome.setup, int(outcome.attacked.sum())
    hits = int(tallies.broken(outcome).sum())
    said = []
    if setup.labelled:
        said.append(
            f"Unchanged, the model gets {int(outcome.right.sum()):,} of {counted(outcome.inputs, 'input')} "
            f"right ({percent(outcome.clean_accuracy)}; {interval(outcome.right)})."
        )
    if attacked:
        said.append(f"Of {attacked:,} attacked: {hits:,} broken, {attacked - hits:,} not broken.")
    if is_bounded(setup):
        why = "since a stronger attack may break more" if outcome.unbroken.any() else "and cannot be lower"
        bound = f" That is an upper bound, {why}." * (not is_exact(outcome))
        said.append(
            f"Robust {score(setup)} is {percent(outcome.robust_accuracy)} "
            f"({interval(outcome.unbroken)}).{bound}"
        )
    if tallies.seeks_smallest(outcome) and math.isfinite(outcome.median_distance):
        said.append(
            f"The median distance is {size(setup, outcome.median_distance)} ({median_range(outcome)})."
            + " That is an upper bound, since a stronger attack may find smaller changes."
            * (not is_exact(outcome))
        )
    elif attacked and not is_bounded(setup):
        said.append("An attack that fails proves nothing: more effort or more queries may break the rest.")
    return [*said, *filter(None, [radius_in_effect(setup), units(setup), most_used(outcome)])]


def is_exact(outcome: Outcome) -> bool:
    return outcome.complete and any(each.code == "exact" for each in outcome.findings)


def units(setup: Setup) -> str | None:
    if not setup.table or setup.norm in COUNTED:
        return None
    return (
        "Distances are in units of each column's typical range (without the top and "
        "bottom 1% of its values), "
        "and another category counts as 1."
    )


def most_used(outcome: Outcome) -> str | None:
    used = [f"{each.name} ({percent(each.share)})" for each in column_uses(outcome)[:3] if each.examples]
    return f"Columns changed in most examples: {', '.join(used)}." if used else None


def incompleteness(outcome: Outcome) -> str | None:
    if outcome.complete:
        return None
    planned = outcome.planned or outcome.inputs
    part = f" and holds {outcome.inputs:,} of {counted(planned, 'input')}" if planned > outcome.inputs else ""
    return f"The run stopped early{part}. The model may look stronger than a whole search would show."


def caveats(outcome: Outcome) -> list[str]:
    """Ways in which the question asked is narrower than a reader may suppose."""
    setup, said = outcome.setup, []
    if not setup.labelled:
        said.append(
            "The data has no labels, so the model's own predictions serve as labels: "
            "accuracy here means that an answer did not change."
        )
    if setup.targeted:
        said.append(
            "Only the target class counts as broken, and inputs of that class are left alone. "
            "Causing any mistake at all is easier."
        )
    if setup.only is not None:
        said.append(f"Only inputs of class {outcome.class_name(setup.only)} were tested.")
    elif rare := tallies.rare_class(outcome):
        said.append(
            f"Class {rare.name} has only {percent(rare.inputs / outcome.inputs)} of the "
            "inputs, so accuracy says "
            "little about it. To test its recall, name it with --only."
        )
    if setup.access != "gradients" and not is_exact(outcome):
        said.append(
            f"The search saw only the model's {setup.access}. Someone with its weights may break more."
        )
    if setup.method not in (None, "autoattack") and (outcome.unbroken.any() or setup.eps is None):
        said.append(f"Only one method was tried ({setup.method}). An audit may do better.")
    return said


def allowed_change(setup: Setup) -> str:
    if setup.radius is None:
        measure = {
            "linf": "the most that any one value moves",
            "l2": "its Euclidean length",
            "l1": "the sum of all its moves",
            "l0": "the number of values that it touches",
            "l0-pixels": "the number of pixels that it touches",
        }[setup.norm]
        extent = "As small as can be found" if setup.stop == "smallest" else "Of any size"
        return f"{extent}, measured by {measure} ({NORMS[setup.norm]})."
    most = size(setup, setup.radius)
    rule = {
        "linf": f"Every value may move by up to {most}",
        "l2": f"The whole change may have a Euclidean length of up to {most}",
        "l1": f"The moves of all values may add up to {most}",
    }.get(setup.norm, f"Up to {most} may change by any amount")
    return f"{rule} ({NORMS[setup.norm]})."


def introduction(setup: Setup) -> str:
    """For a reader to whom the headline's norm means nothing."""
    change = allowed_change(setup)
    change = change if setup.radius is not None else f"The change is {change[0].lower()}{change[1:]}"
    return f"Each input was changed on purpose, to try to fool the model. {change}"


def valid_inputs(setup: Setup) -> str:
    if setup.table:
        return (
            "Every query was a valid record: whole numbers stayed whole, categories "
            "and one-hot groups valid, "
            "and missing cells missing. Each column kept to its rule and range, which are listed above."
        )
    low, high = setup.bounds
    if isinstance(low, list) or isinstance(high, list):
        bounds = "Each value stays within its own bounds."
    elif low is None or high is None:
        sides = [f"{side} {number(v)}" for side, v in (("above", low), ("below", high)) if v is not None]
        bounds = f"Values stay {sides[0]}." if sides else "Values have no bounds."
    else:
        bounds = f"Values stay between {number(low)} and {number(high)}."
    grid = "Every example lies on the 256-level grid of 8-bit data, and was judged there."
    masked = " Only values inside the mask may change." * setup.constrained
    return f"{bounds} {grid if setup.grid else 'They were searched as real numbers.'}{masked}"


def threat_model(setup: Setup) -> dict[str, str]:
    wrong = "any wrong class" if setup.labelled else "any class but its first answer"
    limit = f" Each input gets at most {setup.query_limit:,} queries." if setup.query_limit else ""
    return {
        "Goal": f"Make the model give {'a chosen target class' if setup.targeted else wrong}.",
        "Knowledge": ACCESS[setup.access] + limit,
        "Change": f"{allowed_change(setup)} {radius_in_effect(setup) or units(setup) or ''}",
        "Valid inputs": valid_inputs(setup),
        "Not covered": "Changes of any other kind or size, and attacks on the training data.",
    }
