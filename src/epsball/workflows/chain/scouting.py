"""The chain's first three stages: synthesise records, learn what training data looks like, and filter."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.result import Finding
from epsball.core.table import Table
from epsball.models.generators import CPU, generator_for
from epsball.privacy.answers.asking import Asked
from epsball.privacy.answers.form import arranged, floored, margin, widened
from epsball.privacy.attacks.learned import ShadowAttack
from epsball.privacy.evidence.metrics import auc, auc_interval
from epsball.privacy.records.formats import Format
from epsball.privacy.records.pile import Container
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.design import Design
from epsball.privacy.shadows.recipes import Recipe
from epsball.privacy.shadows.synthesis import SURE, Synthesised, synthesise
from epsball.privacy.shadows.training import Shadows, train_shadows
from epsball.privacy.shadows.workshop import Workshop
from epsball.substitutes.domain import category_counts
from epsball.workflows.chain.networks import Guess
from epsball.workflows.chain.trail import Harvest, Separation

FEWEST = 20  # synthesised records
SHADOW_RECORDS = 2400  # at most; each shadow trains on half


class Answered(NamedTuple):
    """Answers whose membership is known, on which an attack can be measured."""

    answers: np.ndarray
    y: np.ndarray
    inside: np.ndarray

    def separation(self, scores: np.ndarray) -> Separation:
        sides = scores[self.inside], scores[~self.inside]
        return Separation(auc(*sides), list(auc_interval(*sides)))


def harvest(made: Synthesised, queries: int) -> Harvest:
    top, classes = made.logs.max(1)
    sure = top > math.log(SURE)
    return Harvest(queries, len(top), int(sure.sum()), len(classes[sure].unique()))


@dataclass
class Scout:
    ask: Asked
    form: Format
    table: Table | None
    container: Container
    recipe: Recipe | None
    settings: Settings
    findings: list[Finding]

    def gather(self, queries: int) -> tuple[Synthesised, Synthesised, int]:
        """Synthesised records, random ones for the same queries, and how many those were."""
        ask, generator, before = self.ask, generator_for(self.settings.seed, 1, CPU), self.ask.queries
        made = synthesise(
            ask, self.form, queries, queries, generator, self.settings.tell("synthesising", queries)
        )
        spent = min(queries, ask.queries - before)
        if len(made.x) < FEWEST or len(made.logs.argmax(1).unique()) < 2:
            raise InputError(
                f"{spent:,} queries found {len(made.x):,} records that the model is sure of, of "
                f"{len(made.logs.argmax(1).unique())} classes, which is too few to learn from. Raise "
                "--queries. "
                "Hill climbing suits tables; for images, try `epsball transfer` with a few real seeds."
            )
        x = torch.cat([self.form.draw(len(part), generator) for part in torch.arange(spent).split(ask.step)])
        logs = ask(x)
        return made._replace(logs=widened(made.logs, ask.classes)), Synthesised(x, logs), spent

    def shadows(self, made: Synthesised) -> Shadows:
        x, y = made.x[:SHADOW_RECORDS], made.logs[:SHADOW_RECORDS].argmax(1)
        shop = Workshop(
            (x.float() if x.dtype == torch.bfloat16 else x).numpy(), y.numpy(), self.table, self.ask.classes
        )
        recipe = self.recipe or Recipe(Guess(self.ask.classes, category_counts(self.table)), "generic")
        if self.recipe is None:
            shop = replace(shop, table=None, device=self.ask.model.device, tensors=True)
        else:
            shop = shop.suited_to(self.ask, self.container)
        design = Design([(np.arange(len(x)), len(x) // 2)], self.settings.seed)
        shadows = train_shadows(shop, recipe, design, self.settings)
        self.findings += shadows.findings
        return shadows

    def attack(self, made: Synthesised) -> tuple[ShadowAttack, Answered]:
        """The attack model, and the answers of two shadows that it did not learn from."""
        shadows = self.shadows(made)
        answers, inside = shadows.answers, shadows.inside
        attack = ShadowAttack(answers[:-2], inside[:-2], shadows.y, False, self.settings.seed)
        return attack, Answered(np.concatenate(answers[-2:]), np.tile(shadows.y, 2), inside[-2:].ravel())


def measured(attacks: dict[str, ShadowAttack], known: Answered) -> dict[str, Separation]:
    scores = {name: attack(known.answers, known.y) for name, attack in attacks.items()}
    return {name: known.separation(each) for name, each in (scores | {"loss": margin(known.answers)}).items()}


def filtered(attack: ShadowAttack, made: Synthesised) -> tuple[Tensor, int]:
    """The candidates to keep, and how many the attack takes for training data. It keeps half at the least."""
    y = made.logs.argmax(1)
    scores = torch.from_numpy(attack(floored(arranged(made.logs, y)), y.numpy()))
    taken = int((scores > 0).sum())
    return scores.argsort(descending=True, stable=True)[: max(taken, len(y) // 2)].sort().values, taken
