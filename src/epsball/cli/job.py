"""An audit or an attack from the command line: check, run, save, tell."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import fields
from typing import Any

import epsball
from epsball.cli import options, parsers
from epsball.cli.loading import Loading
from epsball.cli.pictures import add_pictures
from epsball.cli.progress import Watcher, watching
from epsball.cli.status import Status, reason
from epsball.cli.terminal import say, tell
from epsball.core.errors import Incomplete, InputError, Interrupted
from epsball.core.model import Model
from epsball.core.result import Progress
from epsball.engine.checkpoint import discard, has_blocks
from epsball.report.folder import check_usable
from epsball.report.gates import Gate
from epsball.report.result import Result

UNFINISHED = "unfinished"  # the folder, inside --out, in which a run saves as it goes


def method_arguments(method: options.Method) -> dict[str, Any]:
    own = options.given(method)
    extra = parsers.settings(own.pop("settings", []))
    taken = {each.name for group in (options.Threat, options.Search) for each in fields(group)}
    for name in extra:
        if name in taken | {*own, "model", "x", "y", "device", "progress", "low_accuracy", "checkpoint"}:
            raise InputError(
                f"--set cannot give {name}: it is not a setting of the method, or is given twice."
            )
    return own | extra


def gates_for(
    output: options.Output, eps: float | None, stop: str | None, confined: bool = False
) -> list[Gate]:
    """Refuses, before the run, a gate that its result could not answer."""
    gates = []
    if output.fail_under is not None:
        if eps is None and not confined:
            raise InputError(
                "--fail-under is a floor on robust accuracy at one radius. Add --eps, "
                "or gate the median distance with --fail-under-distance."
            )
        gates.append(Gate("robust_accuracy", output.fail_under))
    if (floor := output.fail_under_distance) is not None:
        if (stop or ("smallest" if eps is None else "first")) != "smallest":
            raise InputError(
                "--fail-under-distance needs a search for the smallest change. Leave out --eps and --stop, "
                "or gate robust accuracy with --fail-under."
            )
        if eps is not None and floor > eps:
            raise InputError(
                "--fail-under-distance lies beyond --eps, where the search ends. Leave out --eps."
            )
        gates.append(Gate("median_distance", floor))
    return gates


def is_address(spec: str) -> bool:
    return "://" in spec


def announce(model: Model, inputs: int | None, queries: int | None) -> None:
    """Shows a server's address and the most that it may be sent."""
    if notice := getattr(model, "notice", None):
        say(notice(inputs, queries), err=True, colour="yellow")


def search(
    job: str,
    words: list[str],
    spec: str,
    data: str,
    groups: tuple[options.Threat, options.Search, Loading, options.Output],
    own: dict[str, Any],
) -> Status:
    threat, selection, loading, output = groups
    gates = gates_for(output, threat.eps, own.get("stop"), bool(threat.mask or threat.constraints))
    arguments = options.given(threat, selection) | own | {"target": parsers.targets(threat.target)}
    arguments["low_accuracy"] = "warn" if arguments.pop("allow_low_accuracy") else "stop"

    arguments["checkpoint"] = unfinished = output.out / UNFINISHED
    if selection.resume and not unfinished.is_dir():
        say(f"{output.out} holds no unfinished run, so this one starts from the beginning.", err=True)

    def work(show: Watcher) -> Result:
        model = epsball.load_model(spec, **options.given(loading))
        if is_address(spec):  # the card's name is the address without credentials or query
            words[:] = [model.card.name if word == spec else word for word in words]

        def watch(event: Progress) -> None:
            if event.stage == "start":
                announce(model, event.total, threat.queries or model.queries)
            show(event)

        result = getattr(epsball, job)(model, data, progress=watch, **arguments)
        return (
            result
            if output.pictures is False
            else add_pictures(result, model, data, asked=bool(output.pictures))
        )

    existed, status = output.out.exists(), None
    try:
        status = run(work, words, output, gates)
        return status
    finally:
        if status in (Status.DONE, Status.FAILED) or not (selection.resume or has_blocks(unfinished)):
            discard(unfinished)
            if not existed and output.out.is_dir() and not any(output.out.iterdir()):
                output.out.rmdir()
        elif status is Status.INCOMPLETE:
            say("To go on from the last finished block, run the same command with --resume.", err=True)


def run(
    work: Callable[[Watcher], Result], words: list[str], output: options.Output, gates: list[Gate]
) -> Status:
    check_usable(output.out)
    try:
        with redirect_stdout(sys.stderr), watching() as show:  # a model that prints must not spoil --json
            result = work(show)
    except (Interrupted, Incomplete) as error:
        if error.result is None:
            raise
        say(f"{reason(error)} Saving what was found.", err=True, colour="red")
        result = error.result
        result.complete = False
    result.provenance.command = shlex.join(["epsball", *words])
    result.gates = gates
    report = result.save(output.out)
    tell(result, output.as_json, f"Report: {report}")
    if not result.complete:
        return Status.INCOMPLETE
    return Status.DONE if all(gate.passed(result) for gate in gates) else Status.FAILED
