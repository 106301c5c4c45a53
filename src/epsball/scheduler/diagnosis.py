"""What the audit saw in a model that misleads plain attacks, in plain words."""

from collections.abc import Iterator

from epsball.models.lens import Survey
from epsball.scheduler.arms import Arms

SATURATED = 17  # a lead in logits beyond which float32's softmax gives exactly 1


def describe_model(survey: Survey, arms: Arms) -> Iterator[tuple[str, str]]:
    lead = float(arms.goal.margin(arms.logits).abs().median())
    if lead > SATURATED and not arms.goal.targeted:
        yield (
            "saturated",
            f"The top class usually leads by {lead:.3g} logits, so cross-entropy has no gradient left. "
            "The audit followed the gaps between logits, whose scale does not matter.",
        )
    if survey.kinds["round"] or survey.kinds["sign"]:
        what = "rounds values" if survey.kinds["round"] else "takes the sign of values"
        yield (
            "rounding",
            f"The model {what}, which makes its true gradient zero. The audit kept that step in every "
            "forward pass, and passed gradients through it.",
        )
    flat = [name for kind, name in (("max_pool", "max pooling"), ("clamp", "clamps")) if survey.kinds[kind]]
    if flat:
        yield (
            "flat-layers",
            f"The model has {' and '.join(flat)}, where some values get no gradient. The audit gave them "
            "a share of it, in the backward pass only.",
        )


def describe_blur(survey: Survey, smoothing: float, gain: float) -> str | None:
    """`gain` is how much further the chosen blur got than the least one, as a share."""
    if gain < 0.03:
        return None
    units = "ReLU units are switched off" if survey.kinds["relu"] else "units are flat"
    return (
        f"Many {units} around the data, so the true gradient hides the way out. "
        "Blurring the backward pass by "
        f"{smoothing:g} standard deviations got {gain:.0%} further, and the audit used it."
    )
