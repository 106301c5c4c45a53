"""`demo`."""

from dataclasses import replace
from pathlib import Path

import typer

import epsball
from epsball.cli import job
from epsball.cli.options.shared import AsJson, Out, Output
from epsball.cli.progress import Watcher
from epsball.cli.status import Status
from epsball.cli.terminal import say

EPS = 20 / 255  # breaks some digits and leaves others, with changes that can just be seen


def demo(context: typer.Context, out: Out = Path("epsball-demo"), as_json: AsJson = False) -> Status:
    """Train a small network on digits, audit it and write a report. Needs no download."""
    return job.search(demonstrate, context.obj, Output(out, as_json), {})


def demonstrate(show: Watcher) -> epsball.Result:
    from epsball.training.digits import HELD_OUT, digits, network

    x, y = digits()
    say(
        f"Training a small network on {len(x) - HELD_OUT:,} handwritten digits, to audit it on others.",
        err=True,
    )
    model = network()
    result = epsball.audit(model, x[:HELD_OUT], y[:HELD_OUT], eps=EPS, progress=show)
    epsball.explain(result, model, x[:HELD_OUT])
    result.card = replace(result.card, name="A small convolutional network")
    result.setup.data = "held-out MNIST digits"
    return result
