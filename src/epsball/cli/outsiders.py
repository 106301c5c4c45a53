"""A transfer or an extraction from the command line: check, run, save, tell."""

import shlex
import sys
from contextlib import redirect_stdout
from typing import Any

import epsball
from epsball.api import substitutes
from epsball.cli import job, options, parsers
from epsball.cli.loading import Loading
from epsball.cli.progress import Watcher, watching
from epsball.cli.status import Status
from epsball.cli.terminal import say, tell
from epsball.core.model import Model
from epsball.core.result import Progress
from epsball.report.folder import check_usable
from epsball.report.result import Result
from epsball.report.substitutes.extraction import CONTENTS, COPY
from epsball.substitutes.jobs import most_queries


def transfer(
    words: list[str],
    spec: str,
    data: str,
    ready: list[str],
    arguments: dict[str, Any],
    loading: Loading,
    output: options.Output,
) -> Status:
    arguments["target"] = parsers.targets(arguments.get("target"))

    def work(show: Watcher) -> Result:
        model, given = prepared(words, spec, loading, arguments, show, checks=2)
        opened = [epsball.load_model(each, device=model.device, trust=loading.trust) for each in ready]
        return substitutes.transfer(model, data, substitutes=opened, **given)

    return job.run(work, words, output, job.gates_for(output, arguments["eps"], None))


def extract(
    words: list[str],
    spec: str,
    data: str,
    arguments: dict[str, Any],
    loading: Loading,
    output: options.Output,
) -> Status:
    check_usable(output.out, CONTENTS)
    with redirect_stdout(sys.stderr), watching() as show:
        model, given = prepared(words, spec, loading, arguments, show, checks=1)
        result = substitutes.extract(model, data, **given)
    result.provenance.command = shlex.join(["epsball", *words])
    report = result.save(output.out)
    tell(result, output.as_json, f"Copy: {output.out / COPY}", f"Report: {report}")
    return Status.DONE


def prepared(
    words: list[str], spec: str, loading: Loading, arguments: dict[str, Any], show: Watcher, checks: int
) -> tuple[Model, dict[str, Any]]:
    """The model, and the arguments as the API takes them."""
    model = epsball.load_model(spec, **options.given(loading))
    if job.is_address(spec):  # the card's name is the address without credentials or query
        words[:] = [model.card.name if word == spec else word for word in words]

    def watch(event: Progress) -> None:
        if event.stage == "start" and (total := getattr(model, "total", None)):
            most = most_queries(event.total, arguments.get("queries"), checks) or total
            say(
                f"Sending at most {most:,} queries to {model.card.name}, retries included.",
                err=True,
                colour="yellow",
            )
        show(event)

    low_accuracy = "warn" if arguments.pop("allow_low_accuracy") else "stop"
    return model, arguments | {"progress": watch, "low_accuracy": low_accuracy}
