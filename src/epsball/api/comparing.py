"""`compare`: results side by side."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

from epsball.api.loading import load
from epsball.core.errors import InputError
from epsball.core.result import Outcome
from epsball.report.comparison.comparing import compared
from epsball.report.comparison.result import Comparison
from epsball.report.parts.folder import AFTER, BEFORE


def compare(*results: Outcome | str | PathLike[str], names: Sequence[str] | None = None) -> Comparison:
    """Put results, or the folders that hold them, side by side. Each is held against the first.

    Results under different threat models are refused. On the same inputs, there is a paired test:
    `compare(old, new).worse` says whether the new model is less robust by more than chance.
    """
    if len(results) < 2:
        raise InputError("A comparison needs two results or more, the baseline first.")
    if names is not None and (isinstance(names, str) or len(names) != len(results)):
        raise InputError(f"Give one name for each of the {len(results)} results.")
    outcomes, own = [], []
    for number, given in enumerate(results, 1):
        folder = fspath(given) if isinstance(given, str | PathLike) else None
        outcome = given if folder is None else load(folder)
        if not isinstance(outcome, Outcome):
            mend = "Only those can be compared."
            if folder and getattr(outcome, "training", None):
                mend = f"Give {Path(folder, BEFORE)} or {Path(folder, AFTER)}."
            raise InputError(
                f"{folder or f'Result {number}'} is not the result of an audit or an attack. {mend}"
            )
        outcomes.append(outcome)
        own.append(folder or outcome.card.name)
    if len(set(own)) < len(own):
        own = [f"{name} ({number})" for number, name in enumerate(own, 1)]
    return compared(outcomes, [str(name) for name in names or own])
