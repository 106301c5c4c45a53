"""`audit` and `attack`."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any

import typer

import epsball
from epsball.cli import job, opening
from epsball.cli.options import parsers, shared
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading, ModelName
from epsball.cli.options.shared import DataPath, Output, Run, Threat
from epsball.cli.progress import Watcher, starting
from epsball.cli.status import Status
from epsball.cli.terminal import say
from epsball.core.errors import InputError
from epsball.report.parts.folder import UNFINISHED

method = partial(typer.Option, rich_help_panel="Method")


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


def audit(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    *,
    threat: Threat,
    effort: Annotated[str, shared.run(metavar="LEVEL", help="quick, standard or thorough.")] = "standard",
    run: Run,
    results: Output,
    loading: Loading,
) -> Status:
    """Find robust accuracy at a radius or, without --eps, the smallest change that fools the model."""
    return search("audit", context.obj, model, data, threat, run, results, loading, {"effort": effort})


def attack(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    named: Method,
    threat: Threat,
    run: Run,
    results: Output,
    loading: Loading,
) -> Status:
    """Run one named method, with its own settings."""
    own = given(named)
    extra = parsers.settings(own.pop("settings", []))
    taken = {each.name for group in (Threat, Run) for each in fields(group)}
    taken |= {*own, "model", "x", "y", "device", "progress", "low_accuracy", "checkpoint"}
    for name in extra.keys() & taken:
        raise InputError(f"--set cannot give {name}: it is not a setting of the method, or is given twice.")
    return search("attack", context.obj, model, data, threat, run, results, loading, own | extra)


def search(
    name: str,
    words: list[str],
    spec: str,
    data: str,
    threat: Threat,
    run: Run,
    output: Output,
    loading: Loading,
    own: dict[str, Any],
) -> Status:
    floors, unfinished = output.gates(threat, own.get("stop")), output.out / UNFINISHED
    arguments = given(threat, run) | own | {"target": parsers.targets(threat.target)}
    if run.resume and not unfinished.is_dir():
        say(f"{output.out} holds no unfinished run, so this one starts from the beginning.", err=True)
    from epsball.engine.checkpoint import discard, has_blocks

    def work(show: Watcher) -> epsball.Result:
        model = opening.open_model(words, spec, loading)
        watch = starting(lambda inputs: opening.announce(model, inputs, threat.queries), show)
        result = getattr(epsball, name)(model, data, progress=watch, checkpoint=unfinished, **arguments)
        if output.pictures is not False:
            add_pictures(result, model, data, asked=bool(output.pictures))
        return result

    existed, status = output.out.exists(), None
    try:
        status = job.search(work, words, output, floors)
        return status
    finally:
        if status in (Status.DONE, Status.FAILED) or not (run.resume or has_blocks(unfinished)):
            discard(unfinished)
            if not existed and output.out.is_dir() and not any(output.out.iterdir()):
                output.out.rmdir()
        elif status is Status.INCOMPLETE:
            say("To go on from the last finished block, run the same command with --resume.", err=True)


def add_pictures(result: epsball.Result, model: Any, data: Any, asked: bool) -> epsball.Result:
    """They are an extra, which must never cost a finished run its report."""
    try:
        epsball.explain(result, model, data, only_if_cheap=not asked)
    except (InputError, KeyboardInterrupt) as error:
        why = str(error) or "Interrupted."
        say(f"Warning: the report has no pictures of why attacks work. {why}", err=True, colour="yellow")
    return result
