"""Which results may be put side by side, and which may be paired."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epsball.core.errors import InputError
from epsball.core.result import Outcome
from epsball.report.comparison.pairs import Paired
from epsball.report.comparison.result import Comparison, Entry
from epsball.report.search import tallies, words
from epsball.report.search.files.summary import figures
from epsball.report.search.threat import by_distance


def threat(outcome: Outcome) -> dict[str, Any]:
    """All that says what the attacker may do and must achieve."""
    setup, inside = outcome.setup, outcome.card.preprocessing
    return {
        "norm": setup.norm,
        "radius": None if setup.radius is None else float(f"{setup.radius:.5g}"),
        "8-bit grid": setup.grid,
        "bounds": list(setup.bounds),
        "targeting": setup.targeted,
        "access": setup.access,
        "query limit": setup.query_limit,
        "kind of attack": "direct" if setup.job in ("audit", "attack") else setup.job,
        "class attacked": setup.only,
        "constraints": outcome.records.table.constraints if outcome.records else setup.constrained,
        "variations": inside.vary,
        "full size": inside.full_size,
        "search for the smallest change": by_distance(setup),
    }


def same_inputs(one: Outcome, other: Outcome) -> bool:
    if one.inputs != other.inputs or one.setup.labelled != other.setup.labelled:
        return False
    # Two models may crop the same files differently.
    recropped = one.files is not None and one.card.preprocessing != other.card.preprocessing
    if recropped and (one.files, one.setup.data) == (other.files, other.setup.data):
        return True
    return one.provenance.data_hash == other.provenance.data_hash


def differences(one: Outcome, other: Outcome) -> list[str]:
    def shown(value: Any) -> str:
        return (
            ("yes" if value else "no") if isinstance(value, bool) else "none" if value is None else str(value)
        )

    ours, theirs = threat(one), threat(other)
    found = [f"{key} ({shown(ours[key])}, {shown(theirs[key])})" for key in ours if ours[key] != theirs[key]]
    if not found and same_inputs(one, other) and not np.array_equal(one.samples.target, other.samples.target):
        found.append("target classes")
    if not found and not np.array_equal(np.asarray(one.mask), np.asarray(other.mask)):
        found.append("mask")
    return found


def search(outcome: Outcome) -> str:
    setup = outcome.setup
    settings = ", ".join(f"{key} {value}" for key, value in setup.settings.items() if value is not None)
    return (setup.method or f"{setup.effort} {setup.job}") + (f" ({settings})" if settings else "")


def strength(outcome: Outcome) -> np.ndarray:
    """Per input, a score that is higher where the model held out better."""
    if by_distance(outcome.setup):
        return np.where(outcome.right, tallies.distances(outcome), 0)
    return outcome.unbroken.astype(float)


def compared(outcomes: Sequence[Outcome], names: Sequence[str]) -> Comparison:
    """The first is the baseline."""
    first, warnings = outcomes[0], []
    entries: list[Entry] = []
    for outcome, name in zip(outcomes, names, strict=True):
        if differing := differences(first, outcome):
            raise InputError(
                f"{names[0]} and {name} answer different questions, so their figures cannot be compared. "
                f"They differ in: {'; '.join(differing)}. Run both under one threat model."
            )
        entry = Entry(
            name,
            outcome.card.name,
            search(outcome),
            outcome.complete,
            figures(outcome),
            [list(point) for point in tallies.accuracy_by_radius(outcome)],
        )
        if entries and same_inputs(first, outcome):
            robust = Paired.of(strength(first), strength(outcome))
            entry = replace(entry, robust=robust, clean=Paired.of(first.right * 1.0, outcome.right * 1.0))
        elif entries:
            warnings.append(f"{name} was run on other inputs than {names[0]}, so there is no paired test.")
        if entry.search != search(first):
            warnings.append(
                f"{name} was searched by {entry.search}, and {names[0]} by {search(first)}. "
                "A difference may be the search's, and not the model's."
            )
        if unfinished := words.incompleteness(outcome):
            warnings.append(f"{name} is incomplete. {unfinished}")
        warnings += [f"{name}: {each.text}" for each in outcome.findings if each.warning]
        entries.append(entry)
    return Comparison(first.setup, entries, warnings)
