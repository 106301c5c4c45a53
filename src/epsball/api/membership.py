"""`membership`."""

import time
from dataclasses import fields
from typing import Any

import torch

from epsball.api.keywords import check_keywords
from epsball.core.errors import InputError
from epsball.engine.borrowing import borrowed
from epsball.models.generators import PrivateGenerators
from epsball.models.load import load_model
from epsball.privacy import target
from epsball.privacy.answers.predictions import is_saved
from epsball.privacy.job import check_plan, membership_job
from epsball.privacy.records.pile import MEMBERS, OTHERS, POPULATION, open_sets
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.recipes import recipe_for
from epsball.report.membership.result import Membership


def membership(
    model: Any,
    members: Any = None,
    non_members: Any = None,
    population: Any = None,
    *,
    train: Any = None,
    label: Any = None,
    constraints: Any = None,
    limit: int | None = None,
    device: Any = None,
    **options: Any,
) -> Membership:
    """Which of its training records does `model` give away?

    Args:
        model: Anything that `audit` takes, or a table of its saved predictions. None where `members` and
            `non_members` are such tables themselves.
        members: Records that it was trained on: `(x, y)`, a `Dataset`, a data frame or a path.
        non_members: Records of the same kind that it never saw, not even for early stopping.
        population: More such records, for the shadows to train on.
        train: `train(x, y, seed) -> model`, the recipe that made it. An estimator is cloned by default.
        label: A table's label column.
        constraints: A table's column types, one-hot groups and ignored columns, as for `audit`.
        limit: Take a seeded random sample of each set.
        **options: `shadows`, `shadow_data`, `noise`, `train_size`, `attack`, `access`, `queries`,
            `fail_over`, `show_records`, `workers`, `cluster`, `cache`, `seed`, `low_accuracy` and `progress`;
            see docs/membership.md.
    """
    started = time.perf_counter()
    check_keywords("membership", options, [field.name for field in fields(Settings)])
    settings = Settings(**{key: value for key, value in options.items() if value is not None})
    sets = {MEMBERS: members, OTHERS: non_members, POPULATION: population}
    one_table = is_saved(model) and members is None and non_members is None
    if not one_table and (members is None or non_members is None):
        raise InputError(
            "Give both the records that the model was trained on (--members) and others (--non-members)."
        )

    if model is None or is_saved(model):
        if limit is not None or settings.access == "labels":
            raise InputError(
                "--limit and --access are for a model that can be asked, not for saved predictions."
            )
        check_plan(settings, recipe := recipe_for(train, None))
        with torch.inference_mode(False), torch.no_grad(), PrivateGenerators(settings.seed):
            answers = target.recorded(model, sets, label, constraints)
            return Membership(**vars(membership_job(answers, recipe, settings, started)))

    opened = load_model(model, device=device)
    check_plan(settings, recipe := recipe_for(train, opened))
    with borrowed(opened, settings.seed):
        pile = open_sets(
            sets, opened.card, opened, label=label, constraints=constraints, limit=limit, seed=settings.seed
        )
        settings.tell("start", len(pile.places(MEMBERS, OTHERS)))(0)
        answers = target.asked(opened, pile, settings)
        return Membership(**vars(membership_job(answers, recipe, settings, started)))
