"""Records from queries alone, by hill climbing (Shokri et al., 2017, Algorithm 1), many at a time."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from epsball.privacy.answers.asking import Asked
from epsball.privacy.answers.form import widened
from epsball.privacy.records.formats import Format

SURE = 0.7  # the least probability of its class at which a record may be taken
WIDEST = 0.1  # the share of its features that a climber changes at first
NARROWEST = 0.01
PATIENCE = 3  # misses, after which it changes half as many
LONGEST = 60  # steps, after which it starts again
CLIMBERS = 512
FAIRNESS = 8.0
FAR = -8.0  # a log-probability below this says little about how long a climb would take


class Synthesised(NamedTuple):
    x: Tensor
    logs: Tensor  # the target's answers


def synthesise(
    ask: Asked,
    form: Format,
    count: int,
    queries: int,
    generator: Generator,
    tick: Callable[[float], None] = lambda share: None,
) -> Synthesised:
    """Up to `count` records that the target is sure of, spread over its classes, within `queries`."""
    # A climb that the budget cuts short is wasted, so a small budget is given to few climbers.
    size = max(1, min(CLIMBERS, count, queries // (2 * LONGEST)))
    x, best = form.draw(size, generator), torch.full((size,), -torch.inf)
    aim, climbs = torch.zeros(size, dtype=torch.long), torch.zeros(ask.classes)
    share, misses, age = torch.ones(size), torch.zeros(size), torch.zeros(size)
    found, spent, kept = [Synthesised(x[:0], torch.zeros(0, ask.classes))], 0, 0
    while kept < count and spent + size <= queries:
        fresh = age == 0
        new = form.draw(size, generator)
        proposal = torch.where(along(fresh, x), new, form.changed(x, new, share, generator))
        logs = ask(proposal)
        spent += size
        climbs = widened(climbs[None], ask.classes)[0].clamp_min(0)
        for row in fresh.nonzero()[:, 0].tolist():
            # A class that is near already takes few steps, and one that has had few climbs needs more.
            aim[row] = (logs[row].clamp_min(FAR) - FAIRNESS * (climbs + 1).log()).argmax()
            climbs[aim[row]] += 1
        height = height_of(logs, aim)
        better = fresh | (height >= best)
        chance = logs.gather(1, aim[:, None])[:, 0].exp()
        taken = better & (chance > SURE) & (torch.rand(size, generator=generator) < chance)
        found.append(Synthesised(proposal[taken], logs[taken]))
        kept += int(taken.sum())

        x, best = torch.where(along(better, x), proposal, x), torch.where(better, height, best)
        misses = torch.where(better, 0, misses + 1)
        share = torch.where(fresh, WIDEST, torch.where(misses > PATIENCE, share / 2, share)).clamp_min(
            NARROWEST
        )
        misses[misses > PATIENCE] = 0
        age += 1
        age[taken | (age >= LONGEST)] = 0
        tick(max(kept / count, spent / queries))
    logs = torch.cat([widened(each.logs, ask.classes) for each in found])
    return Synthesised(torch.cat([each.x for each in found])[:count], logs[:count])


def height_of(logs: Tensor, aim: Tensor) -> Tensor:
    """The log-odds of each row's class, which still rises where its probability has rounded off."""
    return logs.gather(1, aim[:, None])[:, 0] - logs.scatter(1, aim[:, None], -torch.inf).logsumexp(1)


def along(flags: Tensor, x: Tensor) -> Tensor:
    return flags.view(-1, *(1,) * (x.ndim - 1))
