"""`serve`."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Argument, Option

import epsball
from epsball.cli.opening import announce, is_address
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading
from epsball.cli.status import Status
from epsball.cli.terminal import say


def spelled(options: dict[str, Any]) -> list[str]:
    """Options as a command line has them."""
    words = []
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        if value is not False:
            words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}"))
    return words


def stations(spec: str | None, data: str | None, loading: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    """Each model's title, and a function that gives its station."""
    from epsball.web import station

    if spec is None:
        if words := spelled(loading):
            raise epsball.InputError(f"{words[0]} is an option of a MODEL. Name one, or leave it out.")
        say("Training a small network on handwritten digits.", err=True)
        first = station.demo_digits()
    else:
        model = epsball.load_model(spec, **loading)
        announce(model, 1, None)
        shown = model.card.name if is_address(spec) else spec  # without credentials
        first = station.Station(model.card.name, model, shown, spelled(loading))
        first = first if data is None else first.add(data, data)
    more = {"ImageNet photos": station.demo_photos} if spec is None and find_spec("timm") else {}
    return {"Digits" if spec is None else first.title: lambda: first, **more}


def serve(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="As for audit. By default, a small network for digits.")
    ] = None,
    data: Annotated[str | None, Argument(metavar="[DATA]", help="Images to pick from.")] = None,
    port: Annotated[int, Option(metavar="N", help="0 takes any free one.")] = 7860,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any other needs a password, in EPSBALL_PASSWORD.")
    ] = "127.0.0.1",
    *,
    loading: Loading,
) -> Status:
    """Open a page on which to attack an image and see why it works."""
    from epsball.models.wording import need

    need("gradio", "web")
    from epsball.web import server

    password = os.environ.get(server.PASSWORD) or None
    with server.listen(host, port, password) as listening:
        serving = server.server(stations(model, data, given(loading)), password)
        address = f"[{host}]" if ":" in host else host
        say(
            f"The playground is at http://{address}:{listening.getsockname()[1]} (Ctrl-C ends it).",
            bold=True,
        )
        # An open page holds a stream, and ending it would be logged as a crash.
        logging.getLogger("uvicorn.error").addFilter(lambda _: not serving.should_exit)
        with suppress(KeyboardInterrupt):
            serving.run([listening])
    return Status.DONE
