"""The threat model in plain words."""

from epsball.core.result import Setup
from epsball.report.parts.phrases import COUNTED, NORMS, counted, level, number, size

ACCESS = {
    "gradients": "The attacker knows the model's weights and can take its gradients.",
    "scores": "The attacker can only send inputs and read the model's scores.",
    "labels": "The attacker can only send inputs and read the predicted class.",
}


def radius(setup: Setup) -> str:
    """`L∞ 7/255`: the radius in effect."""
    assert setup.radius is not None
    return f"{NORMS[setup.norm]} {size(setup, setup.radius)}"


def radius_in_effect(setup: Setup) -> str | None:
    """What the radius asked for comes to, where changes come in whole steps."""
    if setup.eps is None or setup.radius is None:
        return None
    if step := level(setup):
        return f"A radius of {setup.eps:.4g} allows {counted(round(setup.radius / step), 'whole level')}."
    if setup.norm in COUNTED and setup.radius != setup.eps:
        return f"A radius of {setup.eps:g} allows {size(setup, setup.radius)}."
    return None


def by_distance(setup: Setup) -> bool:
    """Whether the answer is a median distance: the smallest change was sought, with no radius."""
    return setup.eps is None and setup.stop == "smallest"


def is_bounded(setup: Setup) -> bool:
    """Whether the attacker has limits, so that an input which was not broken means something."""
    return setup.eps is not None or setup.constrained


def units(setup: Setup) -> str | None:
    if not setup.table or setup.norm in COUNTED:
        return None
    return (
        "Distances are in units of each column's typical range (without the top and bottom 1% of its "
        "values), and another category counts as 1."
    )


def allowed_change(setup: Setup) -> str:
    if setup.radius is None:
        measure = {
            "linf": "the most that any one value moves",
            "l2": "its Euclidean length",
            "l1": "the sum of all its moves",
            "l0": "the number of values that it touches",
            "l0-pixels": "the number of pixels that it touches",
        }[setup.norm]
        extent = "As small as can be found" if setup.stop == "smallest" else "Of any size"
        return f"{extent}, measured by {measure} ({NORMS[setup.norm]})."
    most = size(setup, setup.radius)
    rule = {
        "linf": f"Every value may move by up to {most}",
        "l2": f"The whole change may have a Euclidean length of up to {most}",
        "l1": f"The moves of all values may add up to {most}",
    }.get(setup.norm, f"Up to {most} may change by any amount")
    return f"{rule} ({NORMS[setup.norm]})."


def introduction(setup: Setup) -> str:
    """For a reader to whom the headline's norm means nothing."""
    change = allowed_change(setup)
    change = change if setup.radius is not None else f"The change is {change[0].lower()}{change[1:]}"
    return f"Each input was changed on purpose, to try to fool the model. {change}"


def valid_inputs(setup: Setup) -> str:
    if setup.table:
        return (
            "Every query was a valid record: whole numbers stayed whole, categories and one-hot groups "
            "valid, and missing cells missing. Each column kept to its rule and range, which are listed "
            "above."
        )
    low, high = setup.bounds
    if isinstance(low, list) or isinstance(high, list):
        bounds = "Each value stays within its own bounds."
    elif low is None or high is None:
        sides = [f"{side} {number(v)}" for side, v in (("above", low), ("below", high)) if v is not None]
        bounds = f"Values stay {sides[0]}." if sides else "Values have no bounds."
    else:
        bounds = f"Values stay between {number(low)} and {number(high)}."
    grid = "Every example lies on the 256-level grid of 8-bit data, and was judged there."
    masked = " Only values inside the mask may change." * setup.constrained
    return f"{bounds} {grid if setup.grid else 'They were searched as real numbers.'}{masked}"


def threat_model(setup: Setup) -> dict[str, str]:
    wrong = "any wrong class" if setup.labelled else "any class but its first answer"
    limit = f" Each input gets at most {setup.query_limit:,} queries." if setup.query_limit else ""
    return {
        "Goal": f"Make the model give {'a chosen target class' if setup.targeted else wrong}.",
        "Knowledge": ACCESS[setup.access] + limit,
        "Change": f"{allowed_change(setup)} {radius_in_effect(setup) or units(setup) or ''}",
        "Valid inputs": valid_inputs(setup),
        "Not covered": "Changes of any other kind or size, and attacks on the training data.",
    }
