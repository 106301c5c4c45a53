"""The records that shadows train on."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.models.generators import CPU, generator_for
from epsball.privacy.answers.asking import Asked
from epsball.privacy.records.formats import Format
from epsball.privacy.records.pile import MEMBERS, OTHERS, POPULATION, Pile
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.design import Design, portion
from epsball.privacy.shadows.synthesis import synthesise

NOISE = 0.1
SYNTHESIS = 100_000  # queries, unless the user sets a limit
FEWEST = 20


class Supply(NamedTuple):
    """The records under test come first, whether or not the shadows train on them."""

    x: Tensor
    y: Tensor
    design: Design
    online: bool


def queries_for_shadows(pile: Pile, settings: Settings, spare: int) -> int:
    """How many of the `spare` queries to keep for making and labelling the shadows' records."""
    most = 2 * (settings.train_size or len(pile.places(MEMBERS)))
    made_up = {"marginals": most, "synthesised": max(most, spare // 2)}
    return made_up.get(settings.shadow_data, min(most, int((pile.y[pile.places(POPULATION)] < 0).sum())))


def supply(pile: Pile, settings: Settings, ask: Asked | None, queries: int | None) -> Supply:
    """`queries` is what is left of the limit on the target."""
    tested, size = len(pile.places(MEMBERS, OTHERS)), settings.train_size or len(pile.places(MEMBERS))
    generator, kind = generator_for(settings.seed, 1, CPU), settings.shadow_data
    population = torch.from_numpy(pile.places(POPULATION))
    population = population[torch.randperm(len(population), generator=generator)]
    if kind == "records":
        # Each record should be in about half of the shadows. The population makes up their size.
        added = int(np.clip(size - tested // 2, 0, len(population)))
        pools = [(np.arange(tested), portion(tested, size - added))]
        population = population[: 2 * added]
        pools += [(tested + np.arange(len(population)), added)] if added else []
        x, y = pile.x[population], pile.y[population]
    else:
        x, y = outside_data(pile, population[: 2 * size], 2 * size, settings, ask, queries, generator)
        if len(x) < FEWEST:
            mend = (
                "Give a larger --population"
                if kind in ("population", "noisy")
                else "Raise --queries, or use other --shadow-data"
            )
            raise InputError(f"Shadows need at least {FEWEST} records, and '{kind}' gave {len(x)}. {mend}.")
        pools = [(tested + np.arange(len(x)), portion(len(x), size))]
    if ask is not None and len(unknown := (y < 0).nonzero()[:, 0]):
        if queries is not None and kind != "synthesised" and len(unknown) > queries:
            raise InputError(
                f"Labelling the shadows' records takes {len(unknown):,} more queries, and {queries:,} are "
                "left. Raise --queries."
            )
        y[unknown] = ask(x[unknown]).argmax(1)
    elif bool((y < 0).any()):
        raise InputError("Saved predictions cannot label the population. Give it labels.")
    x, y = torch.cat([pile.x[:tested], x]), torch.cat([pile.y[:tested], y])
    return Supply(x, y, Design(pools, settings.seed), kind == "records")


def outside_data(
    pile: Pile,
    population: Tensor,
    count: int,
    settings: Settings,
    ask: Asked | None,
    queries: int | None,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """Records other than those under test. A label of -1 is for the target to give."""
    x, y, kind = pile.x[population], pile.y[population], settings.shadow_data
    if kind == "population" or (kind == "noisy" and not len(x)):
        return x, y
    form = Format.of(pile.x, pile.table)
    if kind == "noisy":
        return form.changed(x, form.marginals(x, len(x), generator), settings.noise or NOISE, generator), y
    if ask is None:
        raise InputError(
            f"--shadow-data {kind} has to query the model, which saved predictions do not allow."
        )
    if kind == "marginals":
        real = pile.x[pile.parts[POPULATION]] if len(x) else pile.x
        return form.marginals(real, count, generator), torch.full((count,), -1)
    budget = SYNTHESIS if settings.queries is None else settings.queries
    made = synthesise(
        ask,
        form,
        count,
        min(budget, budget if queries is None else queries),
        generator,
        settings.tell("synthesising", count),
    )
    return made.x, made.logs.argmax(1)
