"""The commands' arguments and options. Those left unset are not passed on: defaults live in the API."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from epsball.cli import parsers

threat = partial(Option, rich_help_panel="Threat model")
search = partial(Option, rich_help_panel="Search")
method = partial(Option, rich_help_panel="Method")
model = partial(Option, rich_help_panel="Model")
server = partial(Option, rich_help_panel="Model server (only one that you own or may test)")
output = partial(Option, rich_help_panel="Output and gates")

ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL", help="file.py:name, package.module:name, timm:NAME, hf:NAME or a model server's URL."
    ),
]
DataPath = Annotated[
    str, Argument(metavar="DATA", help="An .npz with x and y, a folder per class, loose images or IDX files.")
]
Effort = Annotated[str, search(metavar="LEVEL", help="quick, standard or thorough.")]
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
class Loading:
    weights: Annotated[
        str | None, model(metavar="FILE", help="Safetensors, a state dict or a training checkpoint.")
    ] = None
    weights_key: Annotated[
        str | None, model(metavar="KEY", help="The part of the checkpoint to use, such as model_ema.")
    ] = None
    mean: Annotated[
        Any,
        model(parser=parsers.numbers, metavar="R,G,B", help="Subtracted from the input, inside the model."),
    ] = None
    std: Annotated[
        Any, model(parser=parsers.numbers, metavar="R,G,B", help="Divides the input, inside the model.")
    ] = None
    resize: Annotated[
        Any,
        model(parser=parsers.extent, metavar="N|HxW", help="Resize image files: the shorter side, or both."),
    ] = None
    crop: Annotated[
        Any, model(parser=parsers.extent, metavar="N|HxW", help="Crop image files to the centre.")
    ] = None
    scale: Annotated[
        float | None, model(parser=parsers.positive, metavar="N", help="255 for a model that wants 0 to 255.")
    ] = None
    classes: Annotated[
        str | None, model(metavar="FILE|A,B,C", help="Class names, in the order of the model's outputs.")
    ] = None
    device: Annotated[str | None, model(metavar="NAME", help="Such as cpu or cuda:0.")] = None
    rate: Annotated[
        float | None, server(parser=parsers.positive, metavar="N", help="The most requests a second.")
    ] = None
    total_queries: Annotated[int | None, server(metavar="N", help="The most queries in the whole run.")] = (
        None
    )
    token_env: Annotated[
        str | None, server(metavar="NAME", help="The environment variable that holds the token.")
    ] = None
    output: Annotated[str | None, server(metavar="NAME", help="Which of the server's outputs to read.")] = (
        None
    )
    timeout: Annotated[
        float | None, server(parser=parsers.positive, metavar="SECONDS", help="How long to wait for a reply.")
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
