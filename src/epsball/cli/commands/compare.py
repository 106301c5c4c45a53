"""`compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import epsball
from epsball.cli.status import Status
from epsball.cli.terminal import tell


def compare(
    results: Annotated[
        list[Path], Argument(metavar="OUT OUT...", help="Folders of saved results, the baseline first.")
    ],
    names: Annotated[str | None, Option(metavar="A,B", help="What to call them.")] = None,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit 1 if a paired test finds one less robust than the first.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write a report here.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON to standard output.")] = False,
) -> Status:
    """Put saved results side by side: before and after, or several models."""
    if out is not None and out.resolve() in [each.resolve() for each in results]:
        raise epsball.InputError(f"{out} holds one of the results. Choose another folder for --out.")
    comparison = epsball.compare(*results, names=names and [name.strip() for name in names.split(",")])
    worse, more = fail_if_worse and comparison.complete and comparison.worse, []
    if fail_if_worse and not comparison.complete:
        more.append("Gate failed: a result is incomplete.")
    elif fail_if_worse:
        more.append(f"Gate {'failed: a' if worse else 'passed: no'} result is shown to be worse.")
    if out is not None:
        more.append(f"Report: {comparison.save(out)}")
    tell(comparison, as_json, *more)
    return Status.INCOMPLETE if not comparison.complete else Status.FAILED if worse else Status.DONE
