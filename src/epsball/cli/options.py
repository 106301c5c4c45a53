"""The commands' arguments and options. Those left unset are not passed on: defaults live in the API."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from epsball.cli import parsers

threat = partial(Option, rich_help_panel="Threat model")
search = partial(Option, rich_help_panel="Search")
table = partial(Option, rich_help_panel="Tables")
method = partial(Option, rich_help_panel="Method")
output = partial(Option, rich_help_panel="Output and gates")

DataPath = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="An .npz with x and y, a folder per class, loose images, IDX files, or a CSV or Parquet table.",
    ),
]
Label = Annotated[
    str | None, table(metavar="COLUMN", help="The column with the labels: a name, a position, first or last.")
]
Effort = Annotated[str, search(metavar="LEVEL", help="quick, standard or thorough.")]
Workers = Annotated[int | None, search(metavar="N", help="Spread the work over N processes, with Ray.")]
Cluster = Annotated[str | None, search(metavar="ADDRESS", help="Join this Ray cluster, or auto.")]
Out = Annotated[
    Path, output(metavar="DIR", help="The folder for the report. An earlier result there is kept.")
]
AsJson = Annotated[bool, output("--json", help="Print JSON to standard output.")]


def given(*groups: object) -> dict[str, Any]:
    return {name: value for group in groups for name, value in vars(group).items() if value is not None}


@dataclass
class Threat:
    eps: Annotated[
        float | None,
        threat(
            parser=parsers.positive,
            metavar="RADIUS",
            help="The radius, such as 8/255. Without it, the smallest change is sought.",
        ),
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
    bounds: Annotated[
        Any, threat(parser=parsers.bounds, metavar="LOW,HIGH", help="The range of float data, if not 0,1.")
    ] = None
    grid: Annotated[
        bool | None,
        threat("--grid/--no-grid", help="Keep examples on 256 levels. By default for 8-bit data."),
    ] = None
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
    label: Label = None
    constraints: Annotated[
        str | None, table(metavar="FILE", help="A TOML or JSON file that says how each column may change.")
    ] = None


@dataclass
class Search:
    limit: Annotated[int | None, search(metavar="N", help="Take a seeded random sample of N inputs.")] = None
    rows: Annotated[
        str | None,
        search(metavar="SLICE|FILE", help="A slice such as :1000, or a file of rows or file names."),
    ] = None
    seed: Annotated[
        int | None, search(metavar="N", help="The same seed gives the same result. By default 0.")
    ] = None
    precision: Annotated[
        str | None, search(metavar="TYPE", help="Of the search: auto, float32 or bfloat16.")
    ] = None
    batch_size: Annotated[int | None, search(metavar="N", help="The most rows in one call of the model.")] = (
        None
    )
    workers: Workers = None
    cluster: Cluster = None
    resume: Annotated[
        bool, search("--resume", help="Go on with the unfinished run in --out, if nothing has changed.")
    ] = False
    allow_low_accuracy: Annotated[
        bool, search("--allow-low-accuracy", help="Go on even if clean accuracy is near chance.")
    ] = False


@dataclass
class Method:
    method: Annotated[
        str,
        method(metavar="NAME", help="Such as fgsm, pgd, apgd, cw, fmn, square, hopskipjump or autoattack."),
    ]
    stop: Annotated[str | None, method(metavar="RULE", help="first (success), smallest or strongest.")] = None
    steps: Annotated[int | None, method(metavar="N", help="The number of steps.")] = None
    step_size: Annotated[
        float | None,
        method(parser=parsers.positive, metavar="SIZE", help="The size of a step, such as 2/255."),
    ] = None
    restarts: Annotated[int | None, method(metavar="N", help="The number of runs for each input.")] = None
    settings: Annotated[
        list[str] | None, method("--set", metavar="NAME=VALUE", help="Any other setting. May be repeated.")
    ] = None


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
