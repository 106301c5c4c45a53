"""Ways to spend the queries. Each gets the seeds and the pool, and leaves the course with a trained copy."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from epsball.attacks.pgd import TransferStep
from epsball.core.goal import pick
from epsball.core.norms import Linf
from epsball.core.threat import Threat
from epsball.substitutes.boundary import BETWEEN, boundary
from epsball.substitutes.course import Course
from epsball.substitutes.domain import Patch
from epsball.substitutes.panel import Trained
from epsball.substitutes.student import WHOLE, Lesson

STEP, PERIOD, DOUBLINGS, RESERVOIR = 0.1, 3, 3, 400  # the 2017 paper's λ, τ, σ and κ


def jacobian(course: Course, seeds: Tensor, pool: Tensor) -> None:
    """Papernot et al., 2017: x + λ sign ∇F(x)[label], with a periodic step and reservoir sampling."""
    lesson = Lesson(epochs=10, rate=2e-3, shift=0.0, soften=False)
    course.begin(seeds, pool, max(2, course.budget >> DOUBLINGS + 1) if len(pool) else len(seeds))
    space, copy = course.threat.space, Trained(course.student)
    turn = 0
    while course.left:
        course.learn(lesson)
        rows, labels = course.rows, course.answers.argmax(1)
        count = len(rows) if turn < DOUBLINGS else max(RESERVOIR, course.budget // 20)
        step, grown = STEP * (space.high - space.low) * (-1) ** (turn // PERIOD), []
        for part in course.shuffled(len(rows))[: min(count, course.left)].split(copy.batch):
            copy.hold(patch := Patch.around(rows[part], course.threat.at(None)))
            slope, _ = copy.slope(patch.inputs, patch.origin, partial(score_of, labels[part]), 0)
            grown.append(patch.rows(patch.origin + step * slope.sign()))
        course.ask(torch.cat(grown))
        turn += 1
    course.learn(lesson)


def score_of(labels: Tensor, logits: Tensor, rows: slice) -> Tensor:
    return pick(logits, labels[rows])


def knockoff(course: Course, seeds: Tensor, pool: Tensor) -> None:
    """Orekondy et al., 2019: rows drawn at random, and none made up."""
    count = min(course.budget, len(seeds) + len(pool))
    pool = course.begin(seeds, pool, max(2, count // 8))
    while len(pool) and course.left:
        course.learn(BETWEEN)
        more, pool = pool.tensor_split([course.teacher.spent])
        course.ask(more)
    course.learn(WHOLE)


RECIPES: dict[str, Callable[[Course, Tensor, Tensor], None]] = {
    "boundary": boundary,
    "papernot": jacobian,
    "knockoff": knockoff,
}
FGSM = TransferStep(steps=1)


def unstated(threat: Threat) -> Threat:
    """For an extraction, which has no radius: a tenth of the range."""
    return Threat(threat.space, Linf(), STEP * threat.space.span)
