"""`harden` and `compare`."""

import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import epsball
from epsball.cli import options, parsers
from epsball.cli.groups import grouped
from epsball.cli.loading import Loading, ModelName
from epsball.cli.options import AsJson, DataPath, output, threat
from epsball.cli.status import Status, exit_after
from epsball.cli.terminal import say, tell

app = typer.Typer()
training = partial(Option, rich_help_panel="Training")
data = partial(Option, rich_help_panel="Data")


@dataclass
class Training:
    eps: Annotated[
        float,
        threat(parser=parsers.positive, metavar="RADIUS", help="The radius to train for, such as 8/255."),
    ]
    norm: Annotated[str | None, threat(metavar="NAME", help="linf (the default), l2 or l1.")] = None
    bounds: Annotated[
        Any, threat(parser=parsers.bounds, metavar="LOW,HIGH", help="The range of float data, if not 0,1.")
    ] = None
    grid: Annotated[
        bool | None, threat("--grid/--no-grid", help="Audit on 256 levels. By default for 8-bit data.")
    ] = None
    method: Annotated[str | None, training(metavar="NAME", help="pgd (the default), trades or fast.")] = None
    epochs: Annotated[int | None, training(metavar="N", help="By default 10, or more on little data.")] = None
    steps: Annotated[int | None, training(metavar="N", help="Of the attack on a batch, on average.")] = None
    batch: Annotated[
        int | None, training(metavar="N", help="Inputs in one update; up to 128 by default.")
    ] = None
    learning_rate: Annotated[
        float | None,
        training(
            parser=parsers.positive, metavar="SHARE", help="The peak step, as a share of a weight's size."
        ),
    ] = None
    beta: Annotated[
        float | None, training(parser=parsers.positive, metavar="N", help="TRADES' weight on robustness: 6.")
    ] = None
    precision: Annotated[str | None, training(metavar="TYPE", help="auto, float32 or bfloat16.")] = None
    seed: Annotated[int | None, training(metavar="N", help="The same seed gives the same weights.")] = None
    test: Annotated[
        str | None, data(metavar="DATA", help="For the audits before and after. By default a part of DATA.")
    ] = None
    held_out: Annotated[int | None, data(metavar="N", help="How many inputs those audits get.")] = None
    limit: Annotated[int | None, data(metavar="N", help="Use a seeded random sample of N rows of DATA.")] = (
        None
    )
    rows: Annotated[str | None, data(metavar="SLICE|FILE", help="Use these rows of DATA.")] = None


@app.command()
@grouped
def harden(
    model: ModelName,
    data: DataPath,
    *,
    recipe: Training,
    allow_low_accuracy: Annotated[
        bool, training("--allow-low-accuracy", help="Go on even if clean accuracy is near chance.")
    ] = False,
    out: Annotated[
        Path, output(metavar="DIR", help="For the weights and the report. A stopped run goes on from here.")
    ] = Path("epsball-hardened"),
    as_json: AsJson = False,
    loading: Loading,
) -> None:
    """Train a copy of a torch model against attacks, and audit it before and after."""

    def work() -> Status:
        from epsball.cli.progress import watching
        from epsball.report.comparison.hardened import WEIGHTS
        from epsball.report.folder import REPORT

        warnings.filterwarnings("ignore", "(The hardened model|Hardening cost)")  # the verdict says these
        settings = options.given(recipe)
        settings["low_accuracy"] = "warn" if allow_low_accuracy else "stop"
        try:
            with redirect_stdout(sys.stderr), watching() as show:
                opened = epsball.load_model(model, **options.given(loading))
                epsball.harden(opened, data, out=out, progress=show, **settings)
        except KeyboardInterrupt:
            say("Interrupted. The same command goes on from the last state saved.", err=True, colour="red")
            return Status.INCOMPLETE
        weights = f"Weights: {out / WEIGHTS} (for load_state_dict, or --weights)"
        tell(epsball.load(out), as_json, weights, f"Report: {out / REPORT}")
        return Status.DONE

    exit_after(work)


@app.command()
def compare(
    results: Annotated[
        list[Path], Argument(metavar="OUT OUT...", help="Folders of saved results, the baseline first.")
    ],
    names: Annotated[str | None, Option(metavar="A,B", help="What to call them.")] = None,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit 1 if a paired test finds one less robust than the first.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write a report here.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON to standard output.")] = False,
) -> None:
    """Put saved results side by side: before and after, or several models."""

    def work() -> Status:
        if out is not None and out.resolve() in [each.resolve() for each in results]:
            raise epsball.InputError(f"{out} holds one of the results. Choose another folder for --out.")
        comparison = epsball.compare(*results, names=names and [name.strip() for name in names.split(",")])
        gated = fail_if_worse and comparison.complete
        worse = gated and comparison.worse
        more = [] if out is None else [f"Report: {comparison.save(out)}"]
        if fail_if_worse:
            why = (
                "a result is incomplete"
                if not gated
                else f"{'a' if worse else 'no'} result is shown to be worse"
            )
            more.insert(0, f"Gate {'passed' if gated and not worse else 'failed'}: {why}.")
        tell(comparison, as_json, *more)
        return Status.INCOMPLETE if not comparison.complete else Status.FAILED if worse else Status.DONE

    exit_after(work)
