"""`harden`."""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import epsball
from epsball.cli.options import parsers, shared
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading, ModelName
from epsball.cli.options.shared import AsJson, DataPath, output, threat
from epsball.cli.progress import Watcher, watching
from epsball.cli.status import Status
from epsball.cli.terminal import say, tell
from epsball.report.parts.folder import REPORT, WEIGHTS

if TYPE_CHECKING:
    from epsball.core.result import Progress

training = partial(Option, rich_help_panel="Training")


@dataclass
class Training:
    eps: Annotated[float, shared.radius("The radius to train for, such as 8/255.")]
    norm: Annotated[str | None, threat(metavar="NAME", help="linf (the default), l2 or l1.")] = None
    bounds: shared.Bounds = None
    grid: shared.Grid = None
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
    test: Annotated[
        str | None,
        shared.data(metavar="DATA", help="For the audits before and after. By default a part of DATA."),
    ] = None
    held_out: Annotated[int | None, shared.data(metavar="N", help="The inputs that they get.")] = None
    limit: shared.Limit = None
    rows: shared.Rows = None
    seed: shared.Seed = None
    precision: shared.Precision = None
    allow_low_accuracy: shared.AllowLowAccuracy = False


def narrated(show: Watcher) -> Watcher:
    """Each audit would only say that it is starting, and on far fewer inputs than the user gave."""
    moments = cycle(("before", "after"))

    def watch(event: Progress) -> None:
        if event.stage == "start":
            say(f"Auditing the model {next(moments)} training, on {event.total:,} held-out inputs.", err=True)
        else:
            show(event)

    return watch


def harden(
    model: ModelName,
    data: DataPath,
    *,
    recipe: Training,
    out: Annotated[
        Path, output(metavar="DIR", help="For the weights and the report. A stopped run goes on from here.")
    ] = Path("epsball-hardened"),
    as_json: AsJson = False,
    loading: Loading,
) -> Status:
    """Train a copy of a torch model against attacks, and audit it before and after."""
    warnings.filterwarnings("ignore", "(The hardened model|Hardening cost)")  # the verdict says these
    try:
        with watching() as show:
            opened = epsball.load_model(model, **given(loading))
            epsball.harden(opened, data, out=out, progress=narrated(show), **given(recipe))
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from the last state saved.", err=True, colour="red")
        return Status.INCOMPLETE
    weights = f"Weights: {out / WEIGHTS} (for load_state_dict, or --weights)"
    tell(epsball.load(out), as_json, weights, f"Report: {out / REPORT}")
    return Status.DONE
