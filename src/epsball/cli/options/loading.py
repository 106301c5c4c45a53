"""MODEL, and the options that say how to load it."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from epsball.cli.options import parsers

model = partial(Option, rich_help_panel="Model")
server = partial(Option, rich_help_panel="Model server (only one that you own or may test)")

ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="file.py:name, package.module:name, timm:NAME, hf:NAME, a server's URL, or a model's file: "
        ".onnx, .pt2, .keras, .skops, XGBoost's or LightGBM's.",
    ),
]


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
    threshold: Annotated[
        float | None,
        model(metavar="P", help="For an estimator: the probability from which it gives its second class."),
    ] = None
    trust: Annotated[
        bool, model("--trust", help="Load pickles and a hub repository's own code. Both can run anything.")
    ] = False
    full_size: Annotated[
        bool, model("--full-size", help="Change image files at their own size, through the resize and crop.")
    ] = False
    vary: Annotated[
        str | None,
        model(metavar="CHANGES", help="Examples must hold under these, as in shift=2,turn=5,light=0.1."),
    ] = None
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
