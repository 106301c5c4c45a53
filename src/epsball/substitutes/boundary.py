"""The default recipe: each round, ask about the rows that the copy is least sure of.

The candidates are the pool's rows, and variants of known rows pushed along the copy's gradient toward other
classes. Those show where the target's boundary runs in the very directions that an attack takes.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from epsball.attacks.parts.views import Spread, viewed
from epsball.core.goal import Goal
from epsball.substitutes.course import Course
from epsball.substitutes.crafting import craft, default_step, random_change
from epsball.substitutes.domain import Patch
from epsball.substitutes.networks import has_neighbours
from epsball.substitutes.panel import Panel, Trained
from epsball.substitutes.student import WHOLE, Lesson
from epsball.substitutes.waves import Wave, best_wave, trial_runs

ROUNDS = 6
LOOSE = 0.4  # of a pushed record's columns, which move at random
HELD_VALUES = 2**22  # of candidates at a time
BETWEEN = Lesson(epochs=5, least=60, most=600, rate=2e-3)
# Larger shifts agree better on real inputs, but wash out the fine weaknesses that examples use.
FOR_EXAMPLES = replace(WHOLE, shift=0.035)
VIEWS = Spread(0.06, 1.1, 12)
SHIFT_TRIAL = 20  # queries
TRIAL, WAVE_QUERIES = 40, (100, 1000)  # the fewest and the most


def boundary(course: Course, seeds: Tensor, pool: Tensor) -> None:
    pool = course.begin(seeds, pool, max(2, course.budget // 4))
    natural, labels, wave = course.rows, course.answers.argmax(1), None
    known, student = natural, course.student
    student.shifts = student.shifts and bears_shifts(course, known, labels)
    choice = 2 if has_neighbours(course.threat.space.shape) else 8  # candidates a query; records are cheap
    for rounds in range(ROUNDS, 0, -1):
        if not course.left:
            break
        course.learn(BETWEEN)
        if rounds == ROUNDS // 2 + 1:
            wave = wave_if_needed(course, known, labels)
        count = math.ceil((course.left - TRIAL * (wave is not None)) / rounds)
        if len(pool) and count > 0:
            pool = pool[course.shuffled(len(pool))]
            wanted = count if course.purpose == "agreement" else count // 2
            taken = least_sure(course, pool[: 2 * choice * count], wanted)
            natural, count = torch.cat([natural, pool[taken]]), count - len(taken)
            course.ask(pool[taken])
            pool = pool[torch.ones_like(pool[:, 0], dtype=torch.bool).index_fill_(0, taken, False)]
        for start in range(0, count, most := max(64, HELD_VALUES // natural.shape[1])):
            wanted = min(most, count - start)
            if course.purpose == "agreement":
                candidates = variants(course, natural, 2 * choice * wanted)
            else:
                candidates = pushed(course, variants(course, natural, choice * wanted))
            course.ask(candidates[least_sure(course, candidates, wanted)])
    student.start(student.classes)  # early rounds leave habits that do not carry over
    course.learn(WHOLE if course.purpose == "agreement" else FOR_EXAMPLES)
    if wave is not None and wave.rate > trial(course, known, labels):
        course.pattern = wave.pattern


def bears_shifts(course: Course, rows: Tensor, labels: Tensor) -> bool:
    """In a spectrum or an aligned record, position decides the class, and shifted rows would mislead."""
    if course.left < 6 * SHIFT_TRIAL:
        return True
    chosen, space = course.sample(len(rows), SHIFT_TRIAL), course.threat.space
    answers = course.ask(viewed(rows[chosen], space.shape, Spread(VIEWS.shift), course.generator))
    kept = float((answers.argmax(1) == labels[chosen][: len(answers)]).float().mean())
    chance = float((labels.bincount() / len(labels)).square().sum())
    return kept > chance + (1 - chance) / 3


def least_sure(course: Course, rows: Tensor, count: int) -> Tensor:
    first, second = course.student.logits(rows).topk(2).values.unbind(1)
    return (first - second).argsort(stable=True)[:count]


def variants(course: Course, natural: Tensor, count: int) -> Tensor:
    """Rows that might have been real: a picture or signal seen anew, or a record with values of another."""
    space, generator = course.threat.space, course.generator
    first, second = (natural[course.sample(len(natural), count)] for _ in range(2))
    patch = Patch.around(first, course.threat.at(None))
    x, other = patch.origin, Patch.around(second, course.threat).origin
    share = torch.empty_like(x[:, :1]).uniform_(0, 0.5, generator=generator)
    if course.student.shifts:
        x = x.lerp(other, share) if course.purpose == "agreement" else x
        return patch.rows(viewed(x, space.shape, VIEWS, generator))
    return patch.rows(torch.where(torch.empty_like(x).uniform_(generator=generator) < share, other, x))


def pushed(course: Course, rows: Tensor) -> Tensor:
    """Each row moved by about the radius, toward another class at random."""
    threat, generator = course.threat, course.generator
    logits = course.student.logits(rows)
    label = logits.argmax(1)
    aim = torch.empty_like(logits).uniform_(generator=generator).scatter_(1, label[:, None], -1).argmax(1)
    patch = Patch.around(rows, threat)
    block = patch.block(threat, Goal(label, aim, targeted=True))
    runs = block.runs(patch.inputs)
    radius = runs.radius * torch.empty_like(runs.radius).uniform_(0.9, 1.2, generator=generator)
    runs = runs if threat.norm.name == "l0" else replace(runs, radius=radius)
    step = replace(default_step(threat.space, False, 1, course.student.shifts), noise=1.0, smoothing=0.0)
    x = craft(Panel([Trained(course.student)], patch, block, generator), runs, step)
    if not has_neighbours(threat.space.shape) and threat.norm.name in ("linf", "l2"):
        # Were all columns to move in step, the answers could not tell which of them did the work.
        loose = torch.empty_like(x).uniform_(generator=generator) < LOOSE
        x = torch.where(loose, random_change(runs, generator), x)
    return patch.rows(x)


def trial(course: Course, rows: Tensor, labels: Tensor) -> float:
    """How often the copy's examples fool the target, on a few known rows."""
    chosen = course.sample(len(rows), TRIAL)
    runs = trial_runs(course, rows[chosen], labels[chosen])
    panel = Panel(
        [Trained(course.student)], Patch.around(rows[chosen], course.threat), runs.block, course.generator
    )
    answers = course.ask(
        craft(panel, runs, default_step(course.threat.space, False, shifts=course.student.shifts))
    )
    return int((answers.argmax(1) != labels[chosen][: len(answers)]).sum()) / max(1, len(answers))


def wave_if_needed(course: Course, rows: Tensor, labels: Tensor) -> Wave | None:
    threat, (fewest, most) = course.threat, WAVE_QUERIES
    budget = min(course.left - 2 * TRIAL, most)
    suits = has_neighbours(threat.space.shape) and threat.norm.name in ("linf", "l2")
    if course.purpose != "any mistake" or not suits or budget < fewest or trial(course, rows, labels) >= 0.4:
        return None
    return best_wave(course, rows, labels, budget)
