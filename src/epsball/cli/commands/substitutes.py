"""`transfer` and `extract`."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import epsball
from epsball.cli import job, opening
from epsball.cli.options import parsers, shared
from epsball.cli.options.groups import absent, given
from epsball.cli.options.loading import Loading, ModelName
from epsball.cli.options.shared import DataPath
from epsball.cli.progress import Watcher, starting, watching
from epsball.cli.status import Status
from epsball.report.parts.folder import CONTENTS, COPY, check_usable

outsider = partial(typer.Option, rich_help_panel="What the outsider has")


@dataclass
class Holdings:
    seeds: Annotated[str | None, outsider(metavar="DATA", help="A few inputs, from which more are made.")] = (
        None
    )
    pool: Annotated[
        str | None, outsider(metavar="DATA", help="Unlabelled inputs, for the model to label.")
    ] = None
    labelled: Annotated[
        str | None, outsider(metavar="DATA", help="Data to train on without asking the model.")
    ] = None
    queries: Annotated[
        int | None,
        outsider(metavar="N", help="A hard limit on all queries, beyond the checks of DATA's inputs."),
    ] = None
    recipe: Annotated[
        str | None, outsider(metavar="NAME", help="boundary (the default), papernot (of 2017) or knockoff.")
    ] = None
    architecture: Annotated[
        str | None,
        outsider(metavar="FILE.py:NAME", help="The copy's network. By default one that suits the data."),
    ] = None


@dataclass
class Threat(shared.Threat):
    eps: Annotated[float | None, shared.radius("The radius, such as 8/255.")] = field()  # so it is required
    access: shared.OutsideAccess = None
    queries: int | None = absent()


@dataclass
class Reading(Threat):
    eps: float | None = absent()
    norm: str | None = absent()
    target: str | None = absent()
    mask: str | None = absent()
    only: str | None = absent()


@dataclass
class Run(shared.Run):
    resume: bool = absent()


@dataclass
class Output(shared.Output):
    fail_under_distance: float | None = absent()
    pictures: bool | None = absent()


def transfer(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    *,
    substitute: Annotated[
        list[str] | None,
        outsider(metavar="MODEL", help="A ready model to attack. Repeat it for an ensemble."),
    ] = None,
    holdings: Holdings,
    threat: Threat,
    steps: Annotated[int | None, shared.run(metavar="N", help="Gradient steps for each example.")] = None,
    run: Run,
    results: Output,
    loading: Loading,
) -> Status:
    """Make examples on a substitute, as an outsider would, and count those that fool the model."""
    arguments: dict[str, Any] = given(holdings, threat, run) | {
        "steps": steps,
        "target": parsers.targets(threat.target),
    }

    def work(show: Watcher) -> epsball.Result:
        target = opening.open_model(context.obj, model, loading)
        ready = [
            epsball.load_model(each, device=target.device, trust=loading.trust) for each in substitute or []
        ]
        watch = announcing(target, holdings, show, checks=2)
        return epsball.transfer(target, data, substitutes=ready, progress=watch, **arguments)

    return job.search(work, context.obj, results, results.gates(threat))


def extract(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    *,
    holdings: Holdings,
    reading: Reading,
    run: Run,
    out: shared.Out = Path("epsball-copy"),
    as_json: shared.AsJson = False,
    loading: Loading,
) -> Status:
    """Train a copy of the model from its answers, and measure on DATA how well the two agree.

    Without --seeds, --pool or --labelled, four fifths of DATA are the pool.
    """
    check_usable(out, (COPY, *CONTENTS))
    arguments: dict[str, Any] = given(holdings, reading, run) | {"queries": holdings.queries}
    with watching() as show:
        target = opening.open_model(context.obj, model, loading)
        result = epsball.extract(
            target, data, progress=announcing(target, holdings, show, checks=1), **arguments
        )
    job.publish(result, context.obj, Output(out, as_json), f"Copy: {out / COPY}")
    return Status.DONE


def announcing(target: Any, holdings: Holdings, show: Watcher, checks: int) -> Watcher:
    from epsball.substitutes.jobs import most_queries

    return starting(
        lambda inputs: opening.announce_total(target, most_queries(inputs, holdings.queries, checks)), show
    )
