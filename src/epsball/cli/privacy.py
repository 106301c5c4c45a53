"""`membership` and `chain`."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import epsball
from epsball.cli import options, parsers
from epsball.cli.groups import grouped
from epsball.cli.loading import Loading, ModelName
from epsball.cli.options import AsJson, DataPath, Label, output, table, threat
from epsball.cli.status import Status, exit_after, reason
from epsball.cli.terminal import say, tell

app = typer.Typer()
records = partial(Option, rich_help_panel="Records", metavar="DATA")
training = partial(Option, rich_help_panel="Shadows")
attacking = partial(Option, rich_help_panel="Attack")
SHADOWS = "shadows"  # the folder, inside --out, that keeps their answers
GATE = {"pass": Status.DONE, "fail": Status.FAILED, "inconclusive": Status.INCOMPLETE}

Access = Annotated[
    str | None, attacking(metavar="LEVEL", help="scores or labels. By default the most there is.")
]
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
    workers: Annotated[
        int | None, training(metavar="N", help="Processes that train them. By default one a core.")
    ] = None
    cluster: Annotated[str | None, training(metavar="ADDRESS", help="Train them on this Ray cluster.")] = None
    label: Label = None
    constraints: Annotated[
        str | None, table(metavar="FILE", help="A TOML or JSON file of column types, ranges and groups.")
    ] = None
    seed: Annotated[
        int | None, attacking(metavar="N", help="The same seed gives the same result. By default 0.")
    ] = None
    allow_low_accuracy: Annotated[
        bool, attacking("--allow-low-accuracy", help="Go on even if the model's accuracy is near chance.")
    ] = False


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
        attacking(metavar="NAME", help="Lead with this one, such as shadow, lira or rmia, and not the best."),
    ] = None
    access: Access = None
    queries: Annotated[int | None, attacking(metavar="N", help="A hard limit on all queries to MODEL.")] = (
        None
    )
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
    eps: Annotated[
        float | None,
        threat(parser=parsers.positive, metavar="RADIUS", help="By default 3 values or, for images, 8/255."),
    ] = None
    norm: Annotated[
        str | None, threat(metavar="NAME", help="linf (the default with --eps), l2, l1 or l0.")
    ] = None
    bounds: Annotated[
        Any, threat(parser=parsers.bounds, metavar="LOW,HIGH", help="The range of float data, if not 0,1.")
    ] = None
    access: Access = None
    queries: Annotated[
        int | None, attacking(metavar="N", help="A hard limit in all, with the controls. By default 140,000.")
    ] = None
    members: Annotated[str | None, records(help="The true training set, only to measure the chain.")] = None
    limit: Annotated[int | None, records(metavar="N", help="Attack a seeded random sample of DATA.")] = None
    rows: Annotated[str | None, records(metavar="SLICE|FILE", help="Attack these rows of DATA.")] = None


def run(
    job: Callable[..., Any],
    words: list[str],
    spec: str | None,
    loading: Loading,
    out: Path,
    as_json: bool,
    given: dict[str, Any],
) -> Any:
    """The saved result, or None where the run was stopped."""
    from epsball.cli.job import is_address
    from epsball.cli.progress import watching
    from epsball.data.tables import is_table
    from epsball.report.folder import check_usable

    check_usable(out)
    given["low_accuracy"] = "warn" if given.pop("allow_low_accuracy") else "stop"
    try:
        with redirect_stdout(sys.stderr), watching() as show:  # a recipe that prints must not spoil --json
            model: Any = spec
            if spec is not None and not is_table(spec):
                model = epsball.load_model(spec, **options.given(loading))
            if spec is not None and is_address(spec):  # the card's name has no credentials or query
                words = [model.card.name if word == spec else word for word in words]
                most = min(model.total, given.get("queries", model.total))
                say(f"Sending at most {most:,} queries to {model.card.name}.", err=True, colour="yellow")
            result = job(model, cache=out / SHADOWS, progress=show, **given)
    except (KeyboardInterrupt, epsball.Incomplete) as error:
        kept = f" The finished shadows are in {out / SHADOWS}, and the same command goes on from them."
        say(reason(error) + (kept if (out / SHADOWS).is_dir() else ""), err=True, colour="red")
        return None
    result.provenance.command = shlex.join(["epsball", *words])
    tell(result, as_json, f"Report: {result.save(out)}")
    return result


@app.command()
@grouped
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
) -> None:
    """Find how many of its training records a model gives away, and which."""

    def work() -> Status:
        result = run(
            epsball.membership, context.obj, model, loading, out, as_json, options.given(test, common)
        )
        return (
            Status.INCOMPLETE
            if result is None
            else GATE[result.decision.state if result.decision else "pass"]
        )

    exit_after(work)


@app.command()
@grouped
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
) -> None:
    """Go from queries alone to adversarial examples, and see what each stage adds."""

    def work() -> Status:
        given = options.given(route, common) | {"x": data}
        result = run(epsball.chain, context.obj, model, loading, out, as_json, given)
        return Status.INCOMPLETE if result is None else Status.DONE

    exit_after(work)
