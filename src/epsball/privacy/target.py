"""The target's answers on the records under test: from the model, or from its saved predictions."""

import copy
import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.core.result import Finding
from epsball.engine.opening.contact import ROWS
from epsball.engine.opening.targets import check_classes
from epsball.models.estimators import Estimator, FittedCard
from epsball.privacy.answers.accuracy import SAMPLE, low_accuracy
from epsball.privacy.answers.asking import Asked
from epsball.privacy.answers.form import answers_of, arranged, floored
from epsball.privacy.answers.nudging import COPIES, Nudged
from epsball.privacy.answers.predictions import read_saved
from epsball.privacy.records.formats import Format
from epsball.privacy.records.pile import MEMBERS, OTHERS, POPULATION, Pile, open_sets
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.supply import queries_for_shadows

FEWEST = 10  # records in each set


@dataclass
class Target:
    card: Card
    pile: Pile  # it has no columns where only predictions were given
    answers: np.ndarray
    classes: int
    ask: Asked | None = None
    nudged: Nudged | None = None
    limit: int | None = None  # on its queries
    labelled: bool = True
    findings: list[Finding] = field(default_factory=list)


def check_sizes(pile: Pile) -> None:
    for name in (MEMBERS, OTHERS):
        if (count := len(pile.places(name))) < FEWEST:
            raise InputError(
                f"There are {count} {name}. Give at least {FEWEST}, and 300 or more for a figure at 1%."
            )


def with_classes(model: Model, pile: Pile) -> Model:
    """An estimator, told of any classes that only the data has."""
    if isinstance(model, Estimator) and pile.classes:
        model = copy.copy(model)
        model.card = replace(model.card, classes=pile.classes)
    return model


def asked(model: Model, pile: Pile, settings: Settings) -> Target:
    check_sizes(pile)
    tested, members = len(pile.places(MEMBERS, OTHERS)), len(pile.places(MEMBERS))
    x, y = pile.x[:tested], pile.y[:tested]
    labelled = bool((y >= 0).all())
    if not labelled and bool((y >= 0).any()):
        raise InputError("Only one of the members and the non-members has labels. Give labels for both.")
    limit = min((each for each in (settings.queries, getattr(model, "total", None)) if each), default=None)
    # The first contact may be repeated, in another layout or to see whether the model is random.
    least = tested * (1 if labelled else 2) + min(SAMPLE, members) + 4 * ROWS
    if limit is not None and least > limit:
        raise InputError(
            f"These records take up to {least:,} queries, and the limit is {limit:,}. Raise it, or take "
            "fewer with --limit."
        )

    ask = Asked(with_classes(model, pile), x, pile.table, settings.access == "labels")
    if ask.labels_only and settings.access == "scores":
        raise InputError("The model gives labels but no scores. Use access labels.")
    if ask.labels_only or isinstance(model, Estimator):
        ask.classes = max(
            ask.classes, len(pile.classes or ()), int(pile.y.max()) + 1 if ask.labels_only else 0
        )
    if labelled:
        check_classes("label", pile.y.clamp_min(0), ask.classes, pile.rows)
        findings = low_accuracy(ask, x[:members], y[:members], settings.low_accuracy)
    else:
        y[:], findings = ask(x).argmax(1), []
    nudged = None
    if ask.labels_only:
        copies = COPIES
        if limit is not None:
            spare = limit - ask.queries - tested
            copies = min(COPIES, max(0, spare - queries_for_shadows(pile, settings, spare)) // tested)
        nudged = Nudged(Format.of(x, pile.table), x, copies, settings.seed)
    answers = (answers_of if nudged is None else nudged.answers)(ask, x, y, ask.classes)
    card = replace(model.card, classes=model.card.classes if pile.classes is None else pile.classes)
    return Target(card, pile, answers, ask.classes, ask, nudged, limit, labelled, findings)


def recorded(table: Any, sets: dict[str, Any], label: Any, constraints: Any) -> Target:
    """From one table of predictions, with or without the records, or else from one table for each set."""
    if table is not None and sets[MEMBERS] is not None:
        return beside_records(table, sets, label, constraints)
    if sets[POPULATION] is not None:
        raise InputError("A population is of use only beside the records themselves. Leave out --population.")
    parts = [
        read_saved(each, label) for each in ([table] if table is not None else [sets[MEMBERS], sets[OTHERS]])
    ]
    first, logs = parts[0], [each.logs for each in parts]
    if sorted(first.columns) != sorted(parts[-1].columns):
        raise InputError("The two tables of predictions have different columns. Give both the same.")
    if len(parts) == 2 and len(first.columns) > 1:
        logs[1] = logs[1][:, [parts[1].columns.index(each) for each in first.columns]]
    if any(each.labels is None for each in parts):
        raise InputError("Saved predictions need each row's true label. Name its column with --label.")
    member = first.member if table is not None else np.repeat([True, False], list(map(len, logs)))
    if member is None:
        raise InputError(
            f"{first.name} has no column called member. Add one of 1s and 0s, or give --members and "
            "--non-members."
        )
    y, classes = first.numbered(list(itertools.chain(*(each.labels or () for each in parts))))
    order, count = np.argsort(~member, kind="stable"), int(member.sum())
    rows = np.concatenate([np.arange(len(each)) for each in logs])[order]
    places = {MEMBERS: slice(0, count), OTHERS: slice(count, len(y))}
    pile = Pile(
        torch.zeros(len(y), 0),
        y[order],
        rows,
        places,
        {MEMBERS: first.name, OTHERS: parts[-1].name},
        classes=classes,
    )
    check_sizes(pile)
    return Target(
        Card("saved predictions", classes),
        pile,
        floored(arranged(torch.cat(logs)[order], pile.y)),
        len(classes),
    )


def beside_records(table: Any, sets: dict[str, Any], label: Any, constraints: Any) -> Target:
    """The table has a row for each member and then for each non-member, in their order."""
    saved = read_saved(table, None)
    classes = None if saved.labels is None else saved.numbered(saved.labels)[1]
    card = Card(saved.name) if classes is None else FittedCard(saved.name, classes)
    pile = open_sets(sets, card, None, label=label, constraints=constraints)
    check_sizes(pile)
    places = pile.places(MEMBERS, OTHERS)
    y, mend = pile.y[places], "Give a row for each member and then for each non-member, in their order."
    if len(saved.logs) != len(y):
        raise InputError(f"{saved.name} has {len(saved.logs):,} rows, for {len(y):,} records. {mend}")
    if saved.labels is not None:
        own = saved.numbered(saved.labels)[0]
        if len(wrong := ((y >= 0) & (y != own)).nonzero()):
            raise InputError(f"The label in row {int(wrong[0])} of {saved.name} is not its record's. {mend}")
        pile.y[places] = y = own
    if saved.member is not None and not np.array_equal(saved.member, places < len(pile.places(MEMBERS))):
        raise InputError(f"The member column of {saved.name} does not match the records. {mend}")
    if bool((y < 0).any()):
        raise InputError("Saved predictions need each record's true label. Name its column with --label.")
    logs = saved.logs
    if classes is None and pile.classes:
        logs = logs[:, saved.numbered(list(pile.classes))[0]]
    check_classes("label", pile.y.clamp_min(0), logs.shape[1], pile.rows)
    return Target(
        replace(card, classes=classes or pile.classes), pile, floored(arranged(logs, y)), logs.shape[1]
    )
