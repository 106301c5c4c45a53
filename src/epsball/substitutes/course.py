"""What every recipe works with: the rows in hand, the answers bought so far, and the copy."""

import copy
from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.threat import Threat
from epsball.substitutes.student import Lesson, Student
from epsball.substitutes.teacher import Teacher

Purpose = Literal["agreement", "examples", "any mistake"]  # the last needs no gradient of the copy's


class Course:
    """`threat` gives the size of the changes that the copy should know about."""

    def __init__(
        self,
        teacher: Teacher,
        student: Student,
        threat: Threat,
        purpose: Purpose,
        budget: int,
        tick: Callable[[], None],
    ) -> None:
        self.teacher, self.student, self.threat, self.budget, self.tick = (
            teacher,
            student,
            threat,
            budget,
            tick,
        )
        self.generator, self.purpose = student.generator, purpose
        self.pattern: Tensor | None = None  # a change that fools more inputs than the copy's examples do
        self.stages: list[tuple[int, nn.Module]] = []  # queries spent, and the copy that they bought
        self._rows: list[Tensor] = []
        self._answers: list[Tensor] = []

    @property
    def left(self) -> int:
        return max(0, self.budget - self.teacher.spent)

    @property
    def rows(self) -> Tensor:
        return torch.cat(self._rows)

    @property
    def answers(self) -> Tensor:
        return self._joined(self._answers)

    def _joined(self, answers: list[Tensor]) -> Tensor:
        """A target that gives labels alone may have shown a new class since the first of these."""
        classes = max(self.teacher.classes, *(each.shape[1] for each in answers))
        return torch.cat([F.pad(each, (0, classes - each.shape[1])) for each in answers])

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.generator.device)

    def sample(self, size: int, count: int) -> Tensor:
        """`count` places below `size`, each about as often as any other."""
        return self.shuffled(count + -count % size)[:count] % size

    def add(self, rows: Tensor, answers: Tensor) -> None:
        usable = answers.isfinite().all(1)
        self._rows.append(rows[usable])
        self._answers.append(answers[usable])

    def ask(self, rows: Tensor) -> Tensor:
        """Answers for as many rows as the budget allows. A server gets halves, leaving room for retries."""
        answers = [rows[:0, :0].float()]
        while len(rows := rows[: self.left]):
            part = len(rows) if self.teacher.meter.model.queries is None else max(1, self.left // 2)
            answers.append(self.teacher.probabilities(rows[:part]))
            self.add(rows[:part], answers[-1])
            rows = rows[part:]
        return self._joined(answers)

    def begin(self, seeds: Tensor, pool: Tensor, count: int) -> Tensor:
        """Label the seeds, and enough of the pool for `count` rows and two classes. Returns its rest."""
        pool = pool[self.shuffled(len(pool))]
        taken = max(0, count - len(seeds))
        self.ask(torch.cat([seeds, pool[:taken]]))
        while len(seen := self.answers.argmax(1).unique()) < 2:
            if taken >= len(pool) or not self.left:
                said = f"gave class {int(seen[0])} to" if len(seen) else "had no usable answer for"
                raise InputError(
                    f"The target {said} all {self.teacher.spent:,} rows that it was shown, so there is no "
                    "boundary to learn. Give seeds or a pool with rows of two classes or more."
                )
            self.ask(pool[taken : (taken := taken + count)])
        return pool[taken:]

    def learn(self, lesson: Lesson) -> None:
        self.student.learn(self.rows, self.answers, lesson)
        self.stages.append((self.teacher.spent, copy.deepcopy(self.student.copy)))
        self.tick()
