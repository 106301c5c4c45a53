"""`membership` and `chain`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import epsball
from epsball.cli import job, opening
from epsball.cli.options import parsers, shared
from epsball.cli.options.groups import given
from epsball.cli.options.loading import Loading, ModelName
from epsball.cli.options.shared import AsJson, DataPath, Output, output, threat
from epsball.cli.progress import watching
from epsball.cli.status import Status, reason
from epsball.cli.terminal import say
from epsball.report.parts.folder import check_usable

records = partial(shared.data, metavar="DATA")
training = partial(Option, rich_help_panel="Shadows")
SHADOWS = "shadows"  # the folder, inside --out, that keeps their answers
GATE = {"pass": Status.DONE, "fail": Status.FAILED, "inconclusive": Status.INCOMPLETE}

Out = Annotated[
    Path,
    output(metavar="DIR", help="For the report and the shadows' scores. A stopped run goes on from here."),
]


@dataclass
class Common:
    train: Annotated[
        str | None,
        training(metavar="FILE.py:NAME", help="train(x, y, seed) -> model: the recipe that made MODEL."),
    ] = None
    shadows: Annotated[int | None, training(metavar="N", help="How many to train.")] = None
    label: shared.Label = None
    constraints: shared.Constraints = None
    seed: shared.Seed = None
    workers: Annotated[
        int | None, shared.run(metavar="N", help="Processes that train the shadows. By default one a core.")
    ] = None
    cluster: shared.Cluster = None
    allow_low_accuracy: shared.AllowLowAccuracy = False


@dataclass
class Test:
    members: Annotated[str | None, records(help="Records that the model was trained on.")] = None
    non_members: Annotated[str | None, records(help="Records of the same kind that it never saw.")] = None
    population: Annotated[str | None, records(help="More such records, for the shadows.")] = None
    limit: Annotated[int | None, records(metavar="N", help="Take a seeded random sample of each set.")] = None
    shadow_data: Annotated[
        str | None,
        training(metavar="KIND", help="records (the default), population, noisy, marginals or synthesised."),
    ] = None
    noise: Annotated[
        float | None,
        training(parser=parsers.share, metavar="SHARE", help="Of a noisy record's features: 0.1."),
    ] = None
    train_size: Annotated[
        int | None,
        training(metavar="N", help="How many records MODEL was trained on, if more than the members."),
    ] = None
    attack: Annotated[
        str | None,
        threat(metavar="NAME", help="Lead with this one, such as shadow, lira or rmia, and not the best."),
    ] = None
    access: shared.OutsideAccess = None
    queries: Annotated[int | None, threat(metavar="N", help="A hard limit on all queries to MODEL.")] = None
    fail_over: Annotated[
        float | None,
        output(
            parser=parsers.share,
            metavar="SHARE",
            help="Exit 1 if more members are found at 1% false positives, and 3 if the data cannot tell.",
        ),
    ] = None
    show_records: Annotated[
        bool, output("--show-records", help="Put the contents of the most exposed records in the report.")
    ] = False


@dataclass
class Route:
    eps: Annotated[float | None, shared.radius("By default 3 values or, for images, 8/255.")] = None
    norm: Annotated[
        str | None, threat(metavar="NAME", help="linf (the default with --eps), l2, l1 or l0.")
    ] = None
    bounds: shared.Bounds = None
    access: shared.OutsideAccess = None
    queries: Annotated[
        int | None, threat(metavar="N", help="A hard limit in all, with the controls. By default 140,000.")
    ] = None
    members: Annotated[str | None, records(help="The true training set, only to measure the chain.")] = None
    limit: shared.Limit = None
    rows: shared.Rows = None


def run(
    name: str,
    words: list[str],
    spec: str | None,
    loading: Loading,
    results: Output,
    arguments: dict[str, Any],
) -> Any:
    """The saved result, or None where the run was stopped."""
    from epsball.data.tables import is_table

    check_usable(results.out)
    cache = results.out / SHADOWS
    try:
        with watching() as show:
            model: Any = spec
            if spec is not None and not is_table(spec):
                model = opening.open_model(words, spec, loading)
                opening.announce_total(model, arguments.get("queries"))
            result = getattr(epsball, name)(model, cache=cache, progress=show, **arguments)
    except (KeyboardInterrupt, epsball.Incomplete) as error:
        kept = f" The finished shadows are in {cache}, and the same command goes on from them."
        say(reason(error) + (kept if cache.is_dir() else ""), err=True, colour="red")
        return None
    job.publish(result, words, results)
    return result


def membership(
    context: typer.Context,
    model: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]",
            help="As for audit, or a table of its saved probabilities. Leave it out where --members and "
            "--non-members are such tables.",
        ),
    ] = None,
    *,
    test: Test,
    common: Common,
    out: Out = Path("epsball-membership"),
    as_json: AsJson = False,
    loading: Loading,
) -> Status:
    """Find how many of its training records a model gives away, and which."""
    result = run("membership", context.obj, model, loading, Output(out, as_json), given(test, common))
    if result is None:
        return Status.INCOMPLETE
    return GATE[result.decision.state] if result.decision else Status.DONE


def chain(
    context: typer.Context,
    model: ModelName,
    data: DataPath,
    *,
    route: Route,
    common: Common,
    out: Out = Path("epsball-chain"),
    as_json: AsJson = False,
    loading: Loading,
) -> Status:
    """Go from queries alone to adversarial examples, and see what each stage adds."""
    arguments = given(route, common) | {"x": data}
    result = run("chain", context.obj, model, loading, Output(out, as_json), arguments)
    return Status.INCOMPLETE if result is None else Status.DONE
