"""The verdict in plain words. A failed attack proves nothing, and they say so."""

import math

import numpy as np

from epsball.core.result import Outcome
from epsball.report.parts.intervals import median_interval
from epsball.report.parts.phrases import NORMS, counted, interval, percent, score, size
from epsball.report.search import tallies
from epsball.report.search.columns import column_uses
from epsball.report.search.threat import by_distance, is_bounded, radius, radius_in_effect, units


def interval_of(hits: np.ndarray) -> str:
    return interval(int(hits.sum()), len(hits))


def median_range(outcome: Outcome) -> str:
    low, high = median_interval(tallies.distances(outcome)[outcome.attacked])
    if math.isfinite(high):
        return f"95% interval {size(outcome.setup, low)} to {size(outcome.setup, high)}"
    if 0 < low < math.inf:
        return f"95% interval from {size(outcome.setup, low)} up"
    return "too few examples for an interval"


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
    if by_distance(setup) and not (setup.constrained and (hits < attacked or setup.only is not None)):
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
    setup, attacked = outcome.setup, int(outcome.attacked.sum())
    hits = int(tallies.broken(outcome).sum())
    said = []
    if setup.labelled:
        said.append(
            f"Unchanged, the model gets {int(outcome.right.sum()):,} of {counted(outcome.inputs, 'input')} "
            f"right ({percent(outcome.clean_accuracy)}; {interval_of(outcome.right)})."
        )
    if attacked:
        said.append(f"Of {attacked:,} attacked: {hits:,} broken, {attacked - hits:,} not broken.")
    if is_bounded(setup):
        why = "since a stronger attack may break more" if outcome.unbroken.any() else "and cannot be lower"
        bound = f" That is an upper bound, {why}." * (not is_exact(outcome))
        said.append(
            f"Robust {score(setup)} is {percent(outcome.robust_accuracy)} "
            f"({interval_of(outcome.unbroken)}).{bound}"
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
            f"Class {rare.name} has only {percent(rare.inputs / outcome.inputs)} of the inputs, so "
            "accuracy says little about it. To test its recall, name it with --only."
        )
    if setup.access != "gradients" and not is_exact(outcome):
        said.append(
            f"The search saw only the model's {setup.access}. Someone with its weights may break more."
        )
    if setup.method not in (None, "autoattack") and (outcome.unbroken.any() or setup.eps is None):
        said.append(f"Only one method was tried ({setup.method}). An audit may do better.")
    return said
