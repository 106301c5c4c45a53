"""`transfer` and `extract`. Each imports its work only when it runs."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from epsball.cli import options, parsers
from epsball.cli.groups import grouped
from epsball.cli.loading import Loading, ModelName
from epsball.cli.options import DataPath
from epsball.cli.status import Status, exit_after

app = typer.Typer()
outsider = partial(typer.Option, rich_help_panel="What the outsider has")


def absent(value: Any = None) -> Any:
    """For an option of a shared group that these commands do not have."""
    return field(default=value, init=False)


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
class Threat(options.Threat):
    eps: Annotated[
        float | None,
        options.threat(
            parser=parsers.positive, metavar="RADIUS", help="The radius, such as 8/255. Required."
        ),
    ] = None
    access: Annotated[
        str | None, options.threat(metavar="LEVEL", help="scores or labels. By default the most there is.")
    ] = None
    queries: int | None = absent()


@dataclass
class Reading(Threat):
    eps: float | None = absent()
    norm: str | None = absent()
    target: str | None = absent()
    mask: str | None = absent()
    only: str | None = absent()


@dataclass
class Search(options.Search):
    resume: bool = absent()


@dataclass
class Output(options.Output):
    fail_under_distance: float | None = absent()
    pictures: bool | None = absent()


@app.command()
@grouped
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
    steps: Annotated[int | None, options.search(metavar="N", help="Gradient steps for each example.")] = None,
    search: Search,
    results: Output,
    loading: Loading,
) -> None:
    """Make examples on a substitute, as an outsider would, and count those that fool the model."""

    def work() -> Status:
        from epsball.cli import outsiders

        arguments = options.given(holdings, threat, search) | {"eps": threat.eps, "steps": steps}
        return outsiders.transfer(context.obj, model, data, substitute or [], arguments, loading, results)

    exit_after(work)


@app.command()
@grouped
def extract(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    *,
    holdings: Holdings,
    reading: Reading,
    search: Search,
    out: options.Out = Path("epsball-out"),
    as_json: options.AsJson = False,
    loading: Loading,
) -> None:
    """Train a copy of the model from its answers, and measure on DATA how well the two agree.

    Without --seeds, --pool or --labelled, four fifths of DATA are the pool.
    """

    def work() -> Status:
        from epsball.cli import outsiders

        arguments = options.given(holdings, reading, search) | {"queries": holdings.queries}
        return outsiders.extract(context.obj, model, data, arguments, loading, options.Output(out, as_json))

    exit_after(work)
