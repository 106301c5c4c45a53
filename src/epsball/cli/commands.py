"""`demo`, `audit`, `attack` and `verify`. Each imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from epsball.cli import options
from epsball.cli.groups import grouped
from epsball.cli.loading import Loading, ModelName
from epsball.cli.options import AsJson, DataPath, Method, Output, Search, Threat
from epsball.cli.status import Status, exit_after

app = typer.Typer()


@app.command()
def demo(context: typer.Context, out: options.Out = Path("epsball-demo"), as_json: AsJson = False) -> None:
    """Train a small network on digits, audit it and write a report. Needs no download."""

    def work() -> Status:
        from epsball.cli import job
        from epsball.cli.demo import demonstrate

        return job.run(demonstrate, context.obj, Output(out, as_json), [])

    exit_after(work)


@app.command()
@grouped
def audit(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    *,
    threat: Threat,
    effort: options.Effort = "standard",
    search: Search,
    results: Output,
    loading: Loading,
) -> None:
    """Find robust accuracy at a radius or, without --eps, the smallest change that fools the model."""

    def work() -> Status:
        from epsball.cli import job

        return job.search(
            "audit", context.obj, model, data, (threat, search, loading, results), {"effort": effort}
        )

    exit_after(work)


@app.command()
@grouped
def attack(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    named: Method,
    threat: Threat,
    search: Search,
    results: Output,
    loading: Loading,
) -> None:
    """Run one named method, with its own settings."""

    def work() -> Status:
        from epsball.cli import job

        own = job.method_arguments(named)
        return job.search("attack", context.obj, model, data, (threat, search, loading, results), own)

    exit_after(work)


@app.command()
@grouped
def verify(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder of a saved result.")],
    model: ModelName,
    data: DataPath,
    loading: Loading,
    as_json: AsJson = False,
) -> None:
    """Check a saved result's examples on the model itself, so that nobody need be taken on trust."""

    def work() -> Status:
        from epsball.cli import verification

        return verification.verify(out, model, data, loading, as_json)

    exit_after(work)
