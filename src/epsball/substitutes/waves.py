"""One plane wave for all inputs (Tsuzuku and Sato, 2019), for where too few answers buy too poor a copy.

A convolutional model is often far more sensitive to a few frequencies than to noise, and finding one takes
some hundreds of queries.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.goal import Goal, pick
from epsball.core.runs import Runs
from epsball.substitutes.course import Course
from epsball.substitutes.crafting import along
from epsball.substitutes.domain import Patch

HEATS = 5  # equal shares of the queries, of which the first heat takes two
KEPT = 0.3  # of the waves, after each heat
PROMISING = 0.04  # the share of tries that must fool in the first heat


class Wave(NamedTuple):
    pattern: Tensor  # [1, values]
    rate: float  # in the last heat


def draw(count: int, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Two frequencies, in cycles a pixel, then a phase for each channel. Half of the waves are grey."""
    luck = torch.rand(count, 2 + shape[0], generator=generator, device=generator.device)
    phases = luck[:, 2:].round() * math.pi + 0.3  # not 0, at which the finest waves would vanish
    phases[::2] = phases[::2, :1].clone()
    return torch.cat([luck[:, :1] / 2, luck[:, 1:2] - 0.5, phases], 1)


def patterns(waves: Tensor, shape: tuple[int, ...]) -> Tensor:
    across = torch.arange(shape[-1], device=waves.device)
    down = torch.arange(math.prod(shape[1:-1]), device=waves.device)[:, None]
    cycles = waves[:, 0, None, None, None] * across + waves[:, 1, None, None, None] * down
    return torch.cos(2 * math.pi * cycles + waves[:, 2:, None, None]).flatten(1)


def best_wave(course: Course, rows: Tensor, labels: Tensor, budget: int) -> Wave | None:
    """By successive halving on rows whose `labels` are known. Every answer also teaches the copy."""
    shape, share = course.threat.space.shape, budget // HEATS
    waves = draw(share, shape, course.generator)
    totals = torch.zeros_like(waves[:, 0])
    for heat in range(HEATS - 1):
        tries = 2 if heat == 0 else share // len(waves)
        chosen = course.sample(len(rows), tries * len(waves))
        runs = trial_runs(course, rows[chosen], labels[chosen])
        answers = course.ask(along(runs, patterns(waves, shape).repeat_interleave(tries, 0)))
        if len(answers) < len(chosen):
            return None
        fooled = (answers.argmax(1) != labels[chosen]).float().view(-1, tries)
        if heat == 0 and float(fooled.mean()) < PROMISING:
            return None
        totals += (1 - pick(answers, labels[chosen])).nan_to_num(0).view(-1, tries).sum(1)
        kept = totals.argsort(descending=True, stable=True)[: math.ceil(KEPT * len(waves))]
        waves, totals, rate = waves[kept], totals[kept], float(fooled[kept[0]].mean())
    return Wave(patterns(waves[:1], shape), rate)


def trial_runs(course: Course, rows: Tensor, labels: Tensor) -> Runs:
    patch = Patch.around(rows, course.threat)
    return patch.block(course.threat, Goal(labels)).runs(patch.inputs)
