"""The chain as one job, held to one limit on its queries."""

import copy
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import Incomplete, InputError, Interrupted
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.result import Finding, Outcome
from epsball.core.source import Batch, Source
from epsball.data.tables.opening import cells_like
from epsball.engine.borrowing import borrowed
from epsball.engine.opening import intake
from epsball.engine.opening.contact import ROWS
from epsball.engine.opening.targets import check_classes
from epsball.models.frames import reading
from epsball.privacy.answers.accuracy import low_accuracy
from epsball.privacy.answers.asking import Asked
from epsball.privacy.answers.form import arranged, floored, widened
from epsball.privacy.evidence import checks
from epsball.privacy.records.pile import Container, Pile
from epsball.privacy.settings import Settings
from epsball.privacy.shadows.recipes import Recipe
from epsball.privacy.shadows.synthesis import Synthesised
from epsball.privacy.target import with_classes
from epsball.substitutes import Evidence, Outsider, Share, transfer_job
from epsball.substitutes.domain import category_counts
from epsball.substitutes.jobs import charge, threat_of
from epsball.workflows.chain import scouting
from epsball.workflows.chain.nearness import MOST, nearness
from epsball.workflows.chain.networks import imitation
from epsball.workflows.chain.planning import NOISE, budget_for, format_of
from epsball.workflows.chain.scouting import Answered, Scout
from epsball.workflows.chain.trail import Arm, Trail


class ChainJob:
    """`members`, the true training set, only measures the chain: no stage sees it."""

    def __init__(
        self,
        model: Model,
        source: Source,
        data: Batch,
        members: Pile | None,
        options: Options,
        settings: Settings,
    ) -> None:
        self.data = data
        self.source = replace(source, batches=lambda: iter([data]), size=len(data.x))
        self.model, self.members, self.options, self.settings = model, members, options, settings
        self.table = None if source.records is None else source.records.table
        space = threat_of(data, source, options, model).space  # these two refuse what the last stage would
        if self.table is None:
            intake.encoded(space, data)
        if members is not None and (data.y is None or bool((members.y < 0).any())):
            raise InputError(
                "To measure the attack, DATA and the members both need labels. Add them, or leave out "
                "--members."
            )
        self.budget = budget_for(
            model, settings.queries, len(data.x), 0 if members is None else len(members.y), data.x[0].numel()
        )
        self.findings: list[Finding] = []
        self.spent = 0

    def run(self, recipe: Recipe | None, container: Container) -> tuple[Outcome, Trail]:
        started, seed, x = time.perf_counter(), self.options.seed, self.data.x.cpu()
        self.settings.tell("start", len(x))(0)
        with borrowed(self.model, seed):
            self.ask = ask = Asked(
                reading(self.model, self.source), x, self.table, self.options.access == "labels"
            )
            self._check(x)
            scout = Scout(
                ask,
                format_of(self.data, self.source, self.options),
                self.table,
                container,
                recipe,
                self.settings,
                self.findings,
            )
            made, random, queries = scout.gather(self.budget.each)
            attack, known = scout.attack(made)
            control, _ = scout.attack(Synthesised(*(part[: len(made.x)] for part in random)))
            places, taken = scouting.filtered(attack, made)
            kept, near = Synthesised(made.x[places], made.logs[places]), None
            if self.members is not None:
                members, others = self._real(self.members)
                near = nearness(kept.x, members, x[others], self.table, seed)
                known = self._answered(self.members, others)
            attacks = scouting.measured({"synthesised": attack, "random": control}, known)
        self.spent += ask.queries
        measuring = self.spent - 2 * queries

        sets = {"kept": kept, "unfiltered": made, "random": random}
        tried = {name: self._try(name, each) for name, each in sets.items()}
        (outcome, evidence), arms = tried["kept"], {}
        broken = [each.samples.fooled[outcome.attacked] for each, _ in tried.values()]
        for (name, (own, seen)), hits, after in zip(
            tried.items(), broken, [*broken[1:], broken[-1]], strict=True
        ):
            shares = seen.makers[-1].agreement, Share(int(hits.sum()), len(hits))
            arms[name] = Arm(
                len(sets[name].x),
                own.cost.forward,
                *shares,
                int((hits > after).sum()),
                int((hits < after).sum()),
            )
        trail = Trail(
            scouting.harvest(made, queries),
            scouting.harvest(random, queries),
            self.settings.shadows,
            None if recipe is None else recipe.name,
            self.members is not None,
            measuring,
            attacks,
            taken,
            arms,
            evidence.noise,
            near,
            self.budget.limit,
        )
        charge(outcome, self.spent - outcome.cost.forward)
        outcome.cost.seconds, outcome.setup.job = time.perf_counter() - started, "chain"
        outcome.findings += dict.fromkeys(self.findings)
        return outcome, trail

    def _check(self, x: Tensor) -> None:
        ask, y = self.ask, self.data.y
        if ask.labels_only:
            text = (
                "Only labels were read, so the attack model sees no more than whether the model is right, "
                "and the filter is blind."
            )
            self.findings.append(Finding("labels-only", text, warning=True))
            ask.classes = max(
                ask.classes, len(ask.model.card.classes or ()), 0 if y is None else int(y.max()) + 1
            )
        if y is not None:
            check_classes("label", y, ask.classes, self.data.rows)
            self.findings += low_accuracy(ask, x, y.cpu(), self.settings.low_accuracy)

    def _real(self, pile: Pile) -> tuple[Tensor, Tensor]:
        """The members in the coding of DATA, and the places in DATA of records that are not among them."""
        x, members = self.data.x.cpu(), pile.x
        if pile.table is not None and self.table is not None:
            members = cells_like(pile.table.frame(pile.x.numpy()), self.source, self.model)
        if members.shape[1:] != x.shape[1:] or (members.dtype == torch.uint8) != (x.dtype == torch.uint8):
            raise InputError("The members and DATA differ in shape or type. Give both in the same form.")
        others = torch.from_numpy(
            np.flatnonzero(~checks.shared(torch.cat([members.to(x.dtype), x]), len(members))[len(members) :])
        )
        if len(others) < 10 or len(members) < 10:
            raise InputError(
                "DATA must hold 10 or more records that are not members, to set beside as many that are."
            )
        if len(others) < len(x):
            text = (
                f"{len(x) - len(others):,} records of DATA are members. They were attacked, but did not "
                "serve as non-members."
            )
            self.findings.append(Finding("overlap", text))
        return members, others

    def _answered(self, pile: Pile, others: Tensor) -> Answered:
        assert self.data.y is not None
        generator, count = np.random.default_rng([self.options.seed, 4]), min(len(pile.y), MOST)
        first = generator.permutation(len(pile.y))[:count].tolist()
        second = others[generator.permutation(len(others))[:count].tolist()]
        own = Asked(with_classes(self.model, pile), pile.x, pile.table, self.ask.labels_only)
        logs = [own(pile.x[first]), self.ask(self.data.x.cpu()[second])]
        self.spent += own.queries
        y = torch.cat([pile.y[first], self.data.y.cpu()[second]])
        check_classes("label", y[:count], self.ask.classes, pile.rows[first])
        answers = arranged(torch.cat([widened(each, self.ask.classes) for each in logs]), y)
        return Answered(floored(answers), y.numpy(), np.arange(len(y)) < count)

    def _try(self, name: str, records: Synthesised) -> tuple[Outcome, Evidence]:
        """Train a substitute on the records, make examples on it, and try each once on the target."""
        self.settings.tell(f"training a substitute on the {name} records", 1)(0)
        with torch.inference_mode(False), torch.no_grad():
            rows, shape = self.ask.points(records.x), self.ask.space.shape
            student = imitation(rows, records.logs, shape, category_counts(self.table), self.options.seed)
        model: Any = self.model
        if model.queries is not None:  # each job opens a server's account anew
            model = copy.copy(model)
            model.total = self.budget.limit - self.spent
        outsider = Outsider(
            student=student, queries=min(NOISE, len(self.data.x)) + 4 * ROWS if name == "kept" else 0
        )
        try:
            outcome, evidence = transfer_job(
                model, self.source, replace(self.options, low_accuracy="ignore", progress=None), outsider
            )
        except (Interrupted, Incomplete) as error:
            error.result = None  # one arm of three is no result
            raise
        self.spent += outcome.cost.forward
        return outcome, evidence
