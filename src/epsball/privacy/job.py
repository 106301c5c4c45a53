"""A whole membership test, from the target's answers to the figures."""

import time
import warnings
from typing import Any

import numpy as np
import torch
import xxhash

from epsball.core.errors import InputError
from epsball.core.options import check_choice
from epsball.core.result import Provenance
from epsball.engine.job import versions
from epsball.privacy.answers.form import correct
from epsball.privacy.attacks import panel
from epsball.privacy.attacks.difficulty import Difficulty
from epsball.privacy.evidence import checks
from epsball.privacy.evidence.contents import stored_rows
from epsball.privacy.evidence.exposure import Exposure, Question, Spent, by_class
from epsball.privacy.records.pile import MEMBERS, Pile
from epsball.privacy.records.values import as_matrix
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.recipes import Recipe
from epsball.privacy.shadows.supply import supply
from epsball.privacy.shadows.training import Shadows, train_shadows
from epsball.privacy.shadows.workshop import Workshop
from epsball.privacy.target import Target


def check_plan(settings: Settings, recipe: Recipe | None) -> None:
    """Refuses, before any work, what could only fail after it."""
    if settings.attack is not None:
        check_choice("attack", settings.attack, panel.ATTACKS)
    wanted = settings.shadow_data != "records" or (settings.attack or "loss") not in panel.WITHOUT_SHADOWS
    if wanted and (recipe is None or not settings.shadows):
        raise InputError(
            "This attack, or this --shadow-data, needs shadows. Give their recipe with --train "
            "FILE.py:NAME, and --shadows above 0."
        )
    if settings.attack in panel.ONLINE and settings.shadow_data != "records":
        raise InputError(
            f"{settings.attack} needs shadows that train on the records under test. Use "
            f"{settings.attack}-offline."
        )


def shadows_for(target: Target, recipe: Recipe, settings: Settings) -> Shadows:
    ask, pile = target.ask, target.pile
    left = None if ask is None or target.limit is None else target.limit - ask.queries
    x, y, design, online = supply(pile, settings, ask, left)
    x = x.float() if x.dtype == torch.bfloat16 else x
    classes = max(target.classes, int(y.max()) + 1)
    shop = Workshop(x.numpy(), y.numpy(), pile.table, classes, target.nudged).suited_to(ask, pile.container)
    shadows = train_shadows(shop, recipe, design, settings)
    shadows.online, shadows.real = online, settings.shadow_data in ("records", "population", "noisy")
    return shadows


def membership_job(target: Target, recipe: Recipe | None, settings: Settings, started: float) -> Exposure:
    pile, answers, seed, ask = target.pile, target.answers, settings.seed, target.ask
    tested, members = len(answers), len(pile.places(MEMBERS))
    x, y, outside = pile.x[:tested], pile.y[:tested].numpy(), np.arange(tested) >= members
    has_records = x.shape[1] > 0
    if recipe is not None and not has_records:
        raise InputError(
            "Shadows need the records themselves. Give the predictions as MODEL, and the records as "
            "--members and --non-members."
        )
    shadows = shadows_for(target, recipe, settings) if recipe is not None and settings.shadows else None

    settings.tell("attacking", tested)(0)
    difficulty, blind, shared = None, None, np.zeros(tested, bool)
    if has_records:
        values = as_matrix(x, pile.table)
        with warnings.catch_warnings(action="ignore"):  # scikit-learn's, about very small data
            difficulty, blind = Difficulty(values, y, seed), checks.blind(values, y, members, seed)
        shared = checks.shared(x, members)
        outside &= ~shared  # a twin of a member would teach the regression that members' answers are normal
    if shadows is None or difficulty is None:
        verdicts = panel.alone(answers, outside, difficulty)
    else:
        verdicts = panel.with_shadows(answers, outside, difficulty, shadows, seed)
    attack = settings.attack or verdicts.best
    if attack not in verdicts.scores:
        raise InputError(
            f"The attack {attack} needs the records themselves, or more shadows. Choose one of "
            f"{', '.join(verdicts.scores)}."
        )

    setup = Question(
        members=members,
        non_members=tested - members,
        data=pile.origins,
        access="saved predictions" if ask is None else "labels" if ask.labels_only else "scores",
        labelled=target.labelled,
        recipe=None if recipe is None else recipe.name,
        shadows=0 if shadows is None else settings.shadows,
        shadow_data=None if shadows is None else settings.shadow_data,
        shadow_size=None if shadows is None else int(np.median(shadows.inside.sum(1))),
        train_size=settings.train_size or members,
        chosen_by="user" if settings.attack else "stand-ins" if verdicts.trials else "rule",
        seed=seed,
    )
    right = correct(answers)
    exposure = Exposure(
        attack,
        verdicts.scores,
        verdicts.trials,
        pile.rows[:tested],
        shared,
        [float(right[:members].mean()), float(right[members:].mean())],
        by_class(verdicts.scores[attack], y, members, target.card.classes or ()),
        setup,
        target.card,
        Spent(0.0, 0 if ask is None else ask.queries, 0 if shadows is None else shadows.reused),
        Provenance(None if ask is None else ask.model.digest(), digest(pile), dict(versions())),
        stored=None if ask is None else stored_rows(ask.model, x[:members]),
        blind=blind,
        likeness=None if shadows is None else checks.likeness(answers, members, shadows),
        findings=[*pile.findings, *target.findings, *(shadows.findings if shadows else ())],
        fail_over=settings.fail_over,
    )
    if settings.show_records:
        exposure.contents = {row: contents(target, row) for row in exposure.most_exposed().tolist()}
    exposure.cost.seconds = time.perf_counter() - started
    return exposure


def digest(pile: Pile) -> str:
    hasher = xxhash.xxh3_128()
    for part in (pile.x, pile.y):
        hasher.update(part.contiguous().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def contents(target: Target, row: int) -> dict[str, Any]:
    """A member's class, and its cells or its values."""
    pile, names = target.pile, target.card.classes or ()
    at = int(np.flatnonzero(pile.rows == row)[0])
    label, x = int(pile.y[at]), pile.x[at : at + 1]
    shown: dict[str, Any] = {"class": names[label] if label < len(names) else str(label)}
    if pile.table is not None:
        cells = pile.table.frame(x.numpy()).astype(str).fillna("")
        return shown | {"cells": {str(name): cells[name].iloc[0] for name in cells}}
    return shown | {"values": x[0].tolist()}
