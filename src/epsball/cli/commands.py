"""The commands. Each imports its work only when it runs."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import epsball
from epsball.cli import options
from epsball.cli.groups import grouped
from epsball.cli.options import AsJson, DataPath, Loading, Method, ModelName, Output, Search, Threat
from epsball.cli.status import Status, exit_after

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 a gate or a check failed, 2 bad input, 3 incomplete or crashed.",
)


def main(words: Sequence[str] | None = None) -> None:
    """Runs the command line `words`, by default the process's own, and exits."""
    words = list(sys.argv[1:] if words is None else words)
    app(words, prog_name="epsball", obj=list(words))


def show_version(asked: bool) -> None:
    if asked:
        print(f"epsball {epsball.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """How easily is your classifier fooled? Start with: epsball demo"""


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
