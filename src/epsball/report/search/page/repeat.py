"""How to repeat a search."""

from epsball.core.model import Preprocessing
from epsball.core.result import Outcome


def preprocessing(used: Preprocessing) -> str:
    def listed(values: tuple, between: str) -> str:
        return between.join(f"{value:g}" for value in values)

    steps = []
    if used.resize is not None:
        to = (
            f"a shorter side of {used.resize}" if isinstance(used.resize, int) else listed(used.resize, " × ")
        )
        steps.append(f"resize image files to {to} ({used.interpolation})")
    if used.crop:
        steps.append(f"crop the centre to {listed(used.crop, ' × ')}")
    if used.scale != 1:
        steps.append(f"multiply by {used.scale:g}")
    if used.mean:
        steps.append(f"subtract {listed(used.mean, ', ')}")
    if used.std:
        steps.append(f"divide by {listed(used.std, ', ')}")
    return "; ".join(steps) or "none beyond the model's own"


def python_call(outcome: Outcome) -> str:
    """The call that repeats a run made from Python, as far as the result records it."""
    setup, table = outcome.setup, outcome.records and outcome.records.table
    long_bounds = any(isinstance(end, list) for end in setup.bounds)
    given = {
        "method": setup.method,
        "eps": setup.eps,
        "norm": setup.norm,
        "effort": setup.effort,
        "stop": setup.stop if setup.job == "attack" else None,
        "access": setup.access,
        "queries": setup.query_limit,
        "bounds": None if long_bounds or list(setup.bounds) == [0, 1] else tuple(setup.bounds),
        "grid": None if table else setup.grid,
        "label": table and table.label,
        "constraints": (table and table.constraints) or None,
        "only": None if setup.only is None else outcome.class_name(setup.only),
        "threshold": outcome.card.threshold,
        "seed": setup.seed,
        **setup.settings,
    }
    unrecorded = {
        "y": setup.labelled and given["label"] is None,
        "target=target": setup.targeted,
        "bounds=bounds": long_bounds,
        "mask=mask": outcome.mask is not None,
    }
    arguments = ["model", "x", *(name for name, used in unrecorded.items() if used)]
    arguments += [f"{name}={value!r}" for name, value in given.items() if value is not None]
    return f"epsball.{setup.job}({', '.join(arguments)})"
