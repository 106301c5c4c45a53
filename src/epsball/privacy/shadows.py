"""A set of shadows: which records each trains on, and their answers, from disk where they were kept."""

import math
import os
import tempfile
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from epsball.cluster.parcel import Parcel
from epsball.core.errors import InputError
from epsball.core.result import Finding
from epsball.models.generators import CPU
from epsball.models.wording import cause
from epsball.privacy.fingerprint import Fingerprint
from epsball.privacy.pool import on_cores, on_ray
from epsball.privacy.recipes import Recipe, Train
from epsball.privacy.settings import Settings
from epsball.privacy.workshop import Workshop

# The share of a pool that a shadow trains on. Beyond these, too few shadows have a record, or lack it.
LEAST, MOST = 1 / 4, 2 / 3
LAYOUT = 1  # of a kept file


@dataclass(frozen=True)
class Design:
    """Shadows come in rounds, within which every record is in some and out of others.

    A shadow depends on its number and not on how many there are, so more can be added later.
    """

    pools: list[tuple[np.ndarray, int]]  # places among the records, and how many of them a shadow gets
    seed: int

    @property
    def round(self) -> int:
        places, count = self.pools[0]
        return math.ceil(len(places) / min(count, len(places) - count) - 0.05)

    def seed_of(self, number: int) -> int:
        return int(np.random.default_rng([self.seed, 0, number]).integers(2**31))

    def rows(self, number: int, y: np.ndarray) -> np.ndarray:
        turn, place = divmod(number, self.round)
        generator, chosen = np.random.default_rng([self.seed, 1, turn]), []
        for places, count in self.pools:
            chosen.append(np.roll(generator.permutation(places), place * len(places) // self.round)[:count])
        rows, own = np.concatenate(chosen), np.random.default_rng(self.seed_of(number))
        # Some learners refuse labels with a gap, so a class that is left out gets one record.
        spare = own.permutation(np.concatenate([places for places, _ in self.pools]))
        classes, first = np.unique(y[spare], return_index=True)
        return own.permutation(np.concatenate([rows, spare[first[~np.isin(classes, y[rows])]]]))


def portion(pool: int, wanted: int) -> int:
    return max(1, round(float(np.clip(wanted, LEAST * pool, MOST * pool))))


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
) -> Generator[Any, None, None]:
    common, device = (shop, recipe.train), shop.device
    # Several processes would only queue for one accelerator.
    workers = min(settings.workers or (torch.get_num_threads() if device == CPU else 1), len(tasks))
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


def files_for(
    shop: Workshop, train: Train, tasks: list[Any], folder: Path | None, findings: list[Finding]
) -> list[Path]:
    """Each is named by a hash of all that its shadow depends on, so a stale one is never met."""
    if folder is None:
        return []
    try:
        common = Fingerprint((LAYOUT, train, replace(shop, ready=type(shop.ready).__name__))).text
    except Exception as error:  # a recipe can hold anything at all, such as a lock or an open file
        text = (
            "No shadow was kept for another run, since a change to the recipe could go unseen "
            f"({cause(error)})."
        )
        findings.append(Finding("not-kept", text))
        return []
    return [folder / f"{Fingerprint((common, rows, seed)).text}.npy" for _, rows, seed in tasks]


def read(file: Path) -> np.ndarray | None:
    """None where it is absent or damaged, and must be trained again."""
    with suppress(OSError, ValueError, EOFError):
        return np.load(file)
    return None


def write(file: Path, answers: np.ndarray) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, suffix=".part", delete=False) as part:
            np.save(part, answers)
        os.replace(part.name, file)
    except OSError as error:
        raise InputError(
            f"Cannot keep a shadow in {file.parent}: {error.strerror}. Choose another folder."
        ) from error
