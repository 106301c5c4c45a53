"""`chain`."""

from dataclasses import replace
from typing import Any

from epsball.api.keywords import check_keywords
from epsball.core.errors import InputError
from epsball.core.options import Options, radius, whole_number
from epsball.core.source import joined
from epsball.core.space import Layout
from epsball.data import open_data
from epsball.data.tables import is_unscaled
from epsball.engine.opening.intake import blocks
from epsball.models.load import load_model
from epsball.privacy.records.pile import MEMBERS, container_of, open_sets
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.recipes import recipe_for
from epsball.report.chain.result import Chain
from epsball.workflows.chain.job import ChainJob

SETTINGS = ("queries", "workers", "cluster", "cache", "seed", "low_accuracy", "progress")
THREAT = ("access", "bounds", "grid", "seed")
READING = ("limit", "rows", "label", "constraints", "seed")


def chain(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    eps: float | str | None = None,
    norm: str | None = None,
    members: Any = None,
    train: Any = None,
    shadows: int = 8,
    device: Any = None,
    **options: Any,
) -> Chain:
    """Fool `model` on `x` with nothing but queries and the inputs' format, and show what each stage adds.

    It synthesises records, trains shadows and an attack model on them, keeps those that look like training
    data, trains a substitute on those, makes examples on the substitute and tries them on the model.

    Args:
        model, x, y: As for `audit`. `x` should hold records that the model never saw.
        eps, norm: By default three changed values or, for images, 8/255 under L∞.
        members: The true training set. It measures the chain, and no stage sees it.
        train: `train(x, y, seed) -> model` for the shadows. By default a small generic network.
        shadows: How many to train on the synthesised records, and again on the random ones.
        **options: `queries` (a hard limit in all), `access`, `bounds`, `grid`, `limit`, `rows`, `label`,
            `constraints`, `workers`, `cluster`, `cache`, `seed`, `low_accuracy` and `progress`.
    """
    check_keywords("chain", options, {*SETTINGS, *THREAT, *READING})
    settings, threat, reading = (
        {key: options[key] for key in keys if options.get(key) is not None}
        for keys in (SETTINGS, THREAT, READING)
    )
    plan = Settings(whole_number("shadows", shadows, 4), **settings)
    opened, recipe = load_model(model, device=device), None if train is None else recipe_for(train, None)
    if "bounds" not in threat and is_unscaled(opened, x):
        reading.setdefault("constraints", {})
    source = open_data(x, y, card=opened.card, model=opened, **reading)
    pile = None
    if members is not None:
        card = (
            opened.card
            if opened.card.classes or not source.classes
            else replace(opened.card, classes=source.classes)
        )
        pile = open_sets(
            {MEMBERS: members},
            card,
            opened,
            label=reading.get("label"),
            constraints=reading.get("constraints"),
        )
    data = joined(list(blocks(source)))
    if eps is None:
        image = Layout.of(tuple(data.x.shape[1:])).to_space(data.x).ndim == 4
        norm = norm or ("linf" if image else "l0")
        if (eps := {"l0": 3, "l0-pixels": 3, "linf": 8 / 255 if image else None}.get(norm)) is None:
            raise InputError(f"Under {norm} the chain needs a radius. Add --eps.")
    job = ChainJob(opened, source, data, pile, Options(radius(eps), norm or "linf", **threat), plan)
    outcome, trail = job.run(recipe, container_of(x))
    return Chain(**vars(outcome), trail=trail)
