"""The check that a model is being fed as it expects."""

import warnings

import torch
from torch import Tensor

from epsball.core import norms
from epsball.core.errors import InputError
from epsball.core.goal import Goal
from epsball.core.result import Finding
from epsball.core.runs import Block
from epsball.core.threat import Threat
from epsball.engine.opening import sanity
from epsball.privacy.answers.asking import Asked

SAMPLE = 256  # records that are asked about


def low_accuracy(ask: Asked, x: Tensor, y: Tensor, mode: str) -> list[Finding]:
    """A model near chance is almost always being fed wrongly."""
    sample = torch.linspace(0, len(x) - 1, min(SAMPLE, len(x))).long()
    x, y = x[sample], y[sample].to(ask.model.device)
    logs = ask(x).to(ask.model.device)
    block = Block(Threat(ask.space, norms.named("linf"), None), ask.points(x), Goal(y), logs, logs.argmax(1))
    if mode == "ignore" or not sanity.near_chance(block, logs.shape[1]):
        return []
    ask.meter.begin(len(x))
    cause = sanity.likely_cause(block, ask.meter, mode == "stop" and ask.model.queries is None and x.ndim > 2)
    right = int(torch.eq(block.prediction, y).sum())
    text = f"The model gets {right} of {len(y)} records right, which is near chance. {cause}"
    if mode == "stop":
        raise InputError(f"{text} To go on as it is, add --allow-low-accuracy.")
    warnings.warn(text, stacklevel=2)
    return [Finding("low-accuracy", text, warning=True)]
