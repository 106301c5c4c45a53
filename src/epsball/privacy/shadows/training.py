"""Training a set of shadows, or those of them that no earlier run has kept."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from epsball.cluster.parcel import Parcel
from epsball.core.errors import InputError
from epsball.core.result import Finding
from epsball.models.generators import CPU
from epsball.models.wording import cause
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.design import Design
from epsball.privacy.shadows.keeping import files_for, read, write
from epsball.privacy.shadows.pool import on_cores, on_ray
from epsball.privacy.shadows.recipes import Recipe, Train
from epsball.privacy.shadows.workshop import Workshop


@dataclass
class Shadows:
    answers: np.ndarray  # [shadows, records, outputs]
    inside: np.ndarray  # [shadows, records]: whether it trained on the record
    y: np.ndarray
    round: int
    reused: int
    findings: list[Finding]
    online: bool = False  # whether they trained on the records under test
    real: bool = False  # whether their records were real ones

    def rounds(self) -> list[list[int]]:
        return [
            list(range(end - self.round, end)) for end in range(self.round, len(self.inside) + 1, self.round)
        ]


def one_shadow(common: tuple[Workshop, Train], task: tuple[int, np.ndarray, int]) -> tuple[int, np.ndarray]:
    (shop, train), (number, rows, seed) = common, task
    return number, shop.answers(train, rows, seed)


def train_shadows(shop: Workshop, recipe: Recipe, design: Design, settings: Settings) -> Shadows:
    count, findings = settings.shadows, list[Finding]()
    tasks = [(number, design.rows(number, shop.y), design.seed_of(number)) for number in range(count)]
    files = files_for(shop, recipe.train, tasks, settings.folder, findings)
    answers = {number: kept for number, file in enumerate(files) if (kept := read(file)) is not None}
    reused, tick = len(answers), settings.tell(f"training {count} shadows", count)
    tick(reused / count)
    missing = [task for task in tasks if task[0] not in answers]
    with closing(run(shop, recipe, missing, settings, findings)) as trained:
        for number, each in trained:
            answers[number] = each
            if files:
                write(files[number], each)
            tick(len(answers) / count)
    inside = np.stack([np.bincount(rows, minlength=len(shop.y)) > 0 for _, rows, _ in tasks])
    return Shadows(
        np.stack([answers[n] for n in range(count)]), inside, shop.y, design.round, reused, findings
    )


def run(
    shop: Workshop, recipe: Recipe, tasks: list[Any], settings: Settings, findings: list[Finding]
) -> Generator[Any]:
    common, device = (shop, recipe.train), shop.device
    # Several processes would only queue for one accelerator.
    workers = min(
        settings.workers or (torch.get_num_threads() // shop.threads if device == CPU else 1), len(tasks)
    )
    shares_gpus = workers > 1 and device == torch.device("cuda", 0) and torch.cuda.device_count() > 1
    if tasks and (settings.cluster or shares_gpus):
        parcel = Parcel(common, "The recipe")
        return on_ray(one_shadow, parcel, tasks, settings.workers, settings.cluster, device)
    if workers > 1:
        try:
            parcel = Parcel(common, "The recipe")
        except InputError as error:
            if settings.workers:
                raise
            why = cause(error.__cause__ or error)
            text = f"Shadows were trained one at a time, since the recipe cannot be copied ({why})."
            findings.append(Finding("one-process", text))
        else:
            insist = settings.workers is not None
            return on_cores(one_shadow, common, parcel, tasks, workers, insist, recipe.forks)
    return (one_shadow(common, task) for task in tasks)
