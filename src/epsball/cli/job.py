"""What the commands share: opening MODEL, running a search, and saving and telling a result."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import epsball
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading
from epsball.cli.options.shared import Output
from epsball.cli.progress import Watcher, watching
from epsball.cli.status import Status, reason
from epsball.cli.terminal import say, tell
from epsball.core.errors import Incomplete, Interrupted
from epsball.report.parts.folder import check_usable

if TYPE_CHECKING:
    from epsball.core.model import Model


def is_address(spec: str) -> bool:
    return "://" in spec


def open_model(words: list[str], spec: str, loading: Loading) -> "Model":
    """A server's address in `words`, which the report will show, loses its credentials and its query."""
    model = epsball.load_model(spec, **given(loading))
    if is_address(spec):
        words[:] = [model.card.name if word == spec else word for word in words]
    return model


def announce(model: "Model", inputs: int | None, queries: int | None) -> None:
    """Shows a server's address and the most that a search may send it."""
    if notice := getattr(model, "notice", None):
        say(notice(inputs, queries or model.queries), err=True, colour="yellow")


def announce_total(model: "Model", most: int | None) -> None:
    """The same, for a job whose limit is on all of its queries together."""
    if total := getattr(model, "total", None):
        notice = f"Sending at most {min(most or total, total):,} queries to {model.card.name}"
        say(f"{notice}, retries included.", err=True, colour="yellow")


def publish(result: Any, words: list[str], output: Output, *more: str) -> None:
    result.provenance.command = shlex.join(["epsball", *words])
    tell(result, output.as_json, *more, f"Report: {result.save(output.out)}")


def search(
    work: Callable[[Watcher], "epsball.Result"], words: list[str], output: Output, floors: dict[str, float]
) -> Status:
    """A search that is stopped still saves what it had found."""
    check_usable(output.out)
    try:
        with watching() as show:
            result = work(show)
    except (Interrupted, Incomplete) as error:
        if error.result is None:
            raise
        say(f"{reason(error)} Saving what was found.", err=True, colour="red")
        result = error.result
        result.complete = False
    from epsball.report.search.gates import Gate

    result.gates = [Gate(*each) for each in floors.items()]
    publish(result, words, output)
    if not result.complete:
        return Status.INCOMPLETE
    return Status.DONE if all(gate.passed(result) for gate in result.gates) else Status.FAILED
