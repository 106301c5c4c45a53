"""DATA, the threat model, the run and the output."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from epsball.cli.options import parsers
from epsball.core.errors import InputError

threat = partial(Option, rich_help_panel="Threat model")
data = partial(Option, rich_help_panel="Data")
run = partial(Option, rich_help_panel="Run")
output = partial(Option, rich_help_panel="Output and gates")

DataPath = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="An .npz with x and y, a folder per class, loose images, IDX files, or a CSV or Parquet table.",
    ),
]
Label = Annotated[
    str | None, data(metavar="COLUMN", help="A table's labels: a name, a position, first or last.")
]
Limit = Annotated[int | None, data(metavar="N", help="Take a seeded random sample of N rows of DATA.")]
Rows = Annotated[
    str | None, data(metavar="SLICE|FILE", help="A slice of DATA such as :1000, or a file of rows or names.")
]
Bounds = Annotated[
    Any, threat(parser=parsers.bounds, metavar="LOW,HIGH", help="The range of float data, if not 0,1.")
]
Grid = Annotated[
    bool | None, threat("--grid/--no-grid", help="Keep examples on 256 levels. By default for 8-bit data.")
]
Constraints = Annotated[
    str | None, threat(metavar="FILE", help="TOML or JSON that says how a table's columns may change.")
]
OutsideAccess = Annotated[
    str | None, threat(metavar="LEVEL", help="scores or labels. By default the most there is.")
]
Seed = Annotated[int | None, run(metavar="N", help="The same seed gives the same result. By default 0.")]
Precision = Annotated[str | None, run(metavar="TYPE", help="To work in: auto, float32 or bfloat16.")]
Cluster = Annotated[str | None, run(metavar="ADDRESS", help="Join this Ray cluster, or auto.")]
AllowLowAccuracy = Annotated[
    bool, run("--allow-low-accuracy", help="Go on even if clean accuracy is near chance.")
]
Out = Annotated[
    Path, output(metavar="DIR", help="The folder for the report. An earlier result there is kept.")
]
AsJson = Annotated[bool, output("--json", help="Print JSON to standard output.")]


def radius(text: str) -> Any:
    return threat(parser=parsers.positive, metavar="RADIUS", help=text)


@dataclass
class Threat:
    eps: Annotated[
        float | None, radius("The radius, such as 8/255. Without it, the smallest change is sought.")
    ] = None
    norm: Annotated[
        str | None, threat(metavar="NAME", help="linf (the default), l2, l1, l0 or l0-pixels.")
    ] = None
    target: Annotated[
        str | None,
        threat(
            metavar="CLASS",
            help="A class number or name, least-likely, or a file with a line for each input.",
        ),
    ] = None
    access: Annotated[
        str | None, threat(metavar="LEVEL", help="gradients, scores or labels. By default the most there is.")
    ] = None
    queries: Annotated[
        int | None, threat(metavar="N", help="A hard limit on the queries for each input.")
    ] = None
    bounds: Bounds = None
    grid: Grid = None
    mask: Annotated[
        str | None,
        threat(
            metavar="FILE|DIR",
            help="An image or .npy, white where a change is allowed; or one for each input.",
        ),
    ] = None
    only: Annotated[
        str | None, threat(metavar="CLASS", help="Attack this class alone. The verdict is then its recall.")
    ] = None
    constraints: Constraints = None


@dataclass
class Run:
    label: Label = None
    limit: Limit = None
    rows: Rows = None
    seed: Seed = None
    precision: Precision = None
    batch_size: Annotated[int | None, run(metavar="N", help="The most rows in a call of the model.")] = None
    workers: Annotated[int | None, run(metavar="N", help="Spread the work over N processes.")] = None
    cluster: Cluster = None
    resume: Annotated[
        bool, run("--resume", help="Go on with the unfinished run in --out, if nothing has changed.")
    ] = False
    allow_low_accuracy: AllowLowAccuracy = False


@dataclass
class Output:
    out: Out = Path("epsball-out")
    as_json: AsJson = False
    fail_under: Annotated[
        float | None,
        output(
            parser=parsers.share, metavar="SHARE", help="Exit 1 if robust accuracy is lower. Needs --eps."
        ),
    ] = None
    fail_under_distance: Annotated[
        float | None,
        output(parser=parsers.positive, metavar="DISTANCE", help="Exit 1 if the median distance is smaller."),
    ] = None
    pictures: Annotated[
        bool | None,
        output(
            "--pictures/--no-pictures",
            help="Draw why the attacks work. By default where that is cheap, and there is no query limit.",
        ),
    ] = None

    def gates(self, threat: Threat, stop: str | None = None) -> dict[str, float]:
        """The floor under each figure. Refuses, before the run, a gate that its result could not answer."""
        floors, eps = {}, threat.eps
        if self.fail_under is not None:
            if eps is None and not (threat.mask or threat.constraints):
                raise InputError(
                    "--fail-under is a floor on robust accuracy at one radius. Add --eps, "
                    "or gate the median distance with --fail-under-distance."
                )
            floors["robust_accuracy"] = self.fail_under
        if (floor := self.fail_under_distance) is not None:
            if (stop or ("smallest" if eps is None else "first")) != "smallest":
                raise InputError(
                    "--fail-under-distance needs a search for the smallest change. Leave out --eps and "
                    "--stop, or gate robust accuracy with --fail-under."
                )
            if eps is not None and floor > eps:
                raise InputError(
                    "--fail-under-distance lies beyond --eps, where the search ends. Leave out --eps."
                )
            floors["median_distance"] = floor
        return floors
