"""Opening MODEL, and saying what a server is about to be sent."""

from typing import TYPE_CHECKING

import epsball
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading
from epsball.cli.terminal import say

if TYPE_CHECKING:
    from epsball.core.model import Model


def is_address(spec: str) -> bool:
    return "://" in spec


def open_model(words: list[str], spec: str, loading: Loading) -> Model:
    """A server's address in `words`, which the report will show, loses its credentials and its query."""
    model = epsball.load_model(spec, **given(loading))
    if is_address(spec):
        words[:] = [model.card.name if word == spec else word for word in words]
    return model


def announce(model: Model, inputs: int | None, queries: int | None) -> None:
    """Shows a server's address and the most that a search may send it."""
    if notice := getattr(model, "notice", None):
        say(notice(inputs, queries or model.queries), err=True, colour="yellow")


def announce_total(model: Model, most: int | None) -> None:
    """The same, for a job whose limit is on all of its queries together."""
    if total := getattr(model, "total", None):
        notice = f"Sending at most {min(most or total, total):,} queries to {model.card.name}"
        say(f"{notice}, retries included.", err=True, colour="yellow")
