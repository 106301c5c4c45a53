"""`epsball demo`: a small network, trained on real digits and audited."""

from dataclasses import replace

import epsball
from epsball.cli.progress import Watcher
from epsball.cli.terminal import say
from epsball.report.result import Result
from epsball.training.digits import HELD_OUT, digits, network

EPS = 20 / 255  # breaks some digits and leaves others, with changes that can just be seen


def demonstrate(show: Watcher) -> Result:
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
