"""Running a search, and saving and telling a result."""

import shlex
from collections.abc import Callable
from typing import Any

import epsball
from epsball.cli.options.shared import Output
from epsball.cli.progress import Watcher, watching
from epsball.cli.status import Status, reason
from epsball.cli.terminal import say, tell
from epsball.core.errors import Incomplete, Interrupted
from epsball.report.parts.folder import check_usable


def publish(result: Any, words: list[str], output: Output, *more: str) -> None:
    result.provenance.command = shlex.join(["epsball", *words])
    tell(result, output.as_json, *more, f"Report: {result.save(output.out)}")


def search(
    work: Callable[[Watcher], epsball.Result], words: list[str], output: Output, floors: dict[str, float]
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
