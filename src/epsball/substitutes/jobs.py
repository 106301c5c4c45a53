"""A transfer or an extraction as a job of the engine, held to one budget for all its inputs."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from epsball.core.errors import Incomplete, InputError, Interrupted
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.protocols import ACCESS, Access
from epsball.core.result import Finding, Outcome, Progress
from epsball.core.source import Batch, Source
from epsball.core.threat import Threat
from epsball.engine.local_job import LocalJob
from epsball.engine.opening import intake
from epsball.engine.opening.contact import ROWS
from epsball.engine.tables import table_threat
from epsball.models.copies import exported
from epsball.substitutes import kinship
from epsball.substitutes.copying import Copying
from epsball.substitutes.evidence import Evidence, Share
from epsball.substitutes.outsider import Outsider
from epsball.substitutes.student import Student
from epsball.substitutes.transferring import Transferring

CHECKS_ALONE = 20  # a limit per input at which first contact does not ask a second time


def transfer_job(
    model: Model, source: Source, options: Options, outsider: Outsider
) -> tuple[Outcome, Evidence]:
    """If it stops early, the error's `result` is this pair, or None."""
    if options.eps is None:
        raise InputError(
            "A transfer needs a radius, such as --eps 8/255: the target sees each example only once."
        )
    search = Transferring(outsider, options.seed, reporter(options, source), source.size)
    with ExitStack() as stack:

        def open_substitutes(job: LocalJob, first: Batch) -> None:
            for each in outsider.substitutes:
                if each.access == "gradients":  # a server is refused without being reached
                    stack.enter_context(each.opened())
                passes = 60 * (source.size or len(first.x))
                search.ready.append(kinship.opened(each, job.card, options, first, source, passes))

        outcome = run(model, source, options, search, "transfer", open_substitutes)
    return outcome, search.evidence


def extraction_job(
    model: Model, source: Source, options: Options, outsider: Outsider
) -> tuple[Outcome, Evidence, Student]:
    """The inputs of `source` only measure the copy."""
    search = Copying(outsider, options.seed, reporter(options, source))

    def check_saving(job: LocalJob, first: Batch) -> None:
        if search.student is not None and search.student.own:
            exported(search.student.copy, search.student.shape)

    outcome = run(model, source, options, search, "extract", check_saving)
    assert search.student is not None
    return outcome, search.evidence, search.student


def most_queries(inputs: int | None, queries: int | None, checks: int) -> int | None:
    return None if inputs is None or queries is None else queries + checks * inputs


def reporter(options: Options, source: Source) -> Callable[[str, float, int], None]:
    def report(stage: str, done: float, queries: int) -> None:
        if options.progress:
            options.progress(Progress(stage, done, source.size, 0, queries))

    return report


def run(
    model: Model,
    source: Source,
    options: Options,
    search: Copying,
    kind: str,
    more: Callable[[LocalJob, Batch], None],
) -> Outcome:
    if options.access == "gradients":
        raise InputError(
            "An outsider has no gradients of the target. Use access scores or labels, or run an audit."
        )
    budget = search.outsider.queries

    def batches() -> Iterator[Batch]:
        """Checks the outsider's side against the first block, before the engine asks the target about it."""
        for number, batch in enumerate(intake.blocks(source)):
            if number == 0:
                names = job.model.card.classes or job.model.card.class_ids
                search.prepare(threat_of(batch, source, options, model).space, len(names) if names else None)
                more(job, batch)
            yield batch

    def plan(access: Access) -> Copying:
        search.probes = job.subject.meter.forward - len(job.subject.contact.point)
        return search

    job = shared_job(model, replace(source, batches=batches), options, plan, budget, 1 + (kind == "transfer"))
    if budget is not None and budget < ROWS + 12:
        job.options.queries = CHECKS_ALONE
    try:
        return settled(job.run(job=kind, method=kind, settings={}, effort=None), search)
    except (Interrupted, Incomplete) as error:
        usable = error.result is not None and isinstance(search, Transferring) and search.evidence.makers
        error.result = (settled(error.result, search), search.evidence) if usable else None
        raise


def threat_of(first: Batch, source: Source, options: Options, model: Model) -> Threat:
    if source.records is not None:
        return table_threat(source.records.table, options, model.device)
    return intake.threat_for(intake.space_for(first.x, options.bounds, options.grid, model.device), options)


def shared_job(
    model: Model,
    source: Source,
    options: Options,
    plan: Callable[[Access], Copying],
    budget: int | None,
    checks: int,
) -> LocalJob:
    """A server's total is not split among the inputs here. It is lowered to what this job may use."""
    model = copy.copy(model)
    model.access = min(model.access, "scores", key=ACCESS.index)  # so first contact never tries for gradients
    if model.queries is None:
        return LocalJob(model, source, options, plan)
    server: Any = model
    allowed, most = server.total, most_queries(source.size, budget or 0, checks)
    if most is not None and most > allowed:
        raise InputError(
            f"The budget and the checks come to {most:,} queries, which would pass the total of {allowed:,}. "
            f"Raise it (--total-queries {most}), or lower --queries or --limit."
        )
    server.total = 2**62
    job = LocalJob(server, source, options, plan)
    server.total = allowed if budget is None or most is None else most
    return job


def charge(outcome: Outcome, queries: int) -> None:
    """Add queries that belong to no input, evenly."""
    each, rest = divmod(queries, outcome.inputs)
    outcome.samples.queries += each + (np.arange(outcome.inputs) < rest)
    outcome.cost.forward += queries


def settled(outcome: Outcome, search: Copying) -> Outcome:
    """The outcome with the outsider's own queries in it."""
    evidence, setup, spent = search.evidence, outcome.setup, search.teacher.spent if search.teacher else 0
    charge(outcome, spent)
    evidence.other_queries = search.probes + spent - evidence.training_queries
    setup.query_limit, setup.access = None, "labels" if setup.access == "labels" else "scores"
    if evidence.makers:
        hits = outcome.samples.fooled[outcome.attacked]
        evidence.makers[-1].fools[-1] = Share(int(hits.sum()), len(hits))
    for maker in evidence.makers[: evidence.ready]:
        if maker.agreement.total >= 10 and maker.agreement.rate < min(0.5, 2 / setup.class_count):
            text = (
                f"The substitute {maker.name} gives the target's class on only {maker.agreement.hits:,} of "
                f"{maker.agreement.total:,} inputs. Check its preprocessing and the order of its classes."
            )
            outcome.findings.append(Finding("poor-substitute", text, warning=True))
    return outcome
