"""A torch model in training, as the attacks and the loss see it."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn

from epsball.attacks.apgd_l1 import APGDL1
from epsball.attacks.pgd import GradientStep
from epsball.core.goal import Goal
from epsball.core.losses import Loss
from epsball.core.outputs import columns
from epsball.core.protocols import Attack, Oracle, Slope
from epsball.core.runs import Block, Runs
from epsball.engine.hardware import bfloat16
from epsball.engine.opening import forms
from epsball.engine.opening.subject import Subject
from epsball.models.lens import Form, Lens
from epsball.models.torch import TorchModel

# A long first step and ever shorter ones, in radii: a few small steps would not reach the corners.
FIRST_STEP = {"linf": 1.0, "l2": 2.0}
LAST_STEP, ONLY_STEP = 0.35, 1.25
# Training teaches ReLUs to switch off around the data, which hides the way out, so the first step blurs them.
# Enough exact steps must follow: against blurred ones alone, a model learns to mislead the blur.
BLUR, FEWEST_TO_BLUR = 0.25, 4


class Learner(nn.Module):
    """Maps points of the attacks' space to logits. `subject` must hold a model that may be changed."""

    def __init__(self, subject: Subject, generator: torch.Generator) -> None:
        super().__init__()
        self.meter, self.threat, self.survey = subject.meter, subject.threat, subject.contact.survey
        self.model = cast(TorchModel, self.meter.model)
        self.module, self.generator, self.passes = self.model.module, generator, 0
        self._try_channels_last(subject.contact.point.detach())
        self.meter.begin(len(subject.contact.point))
        chosen = forms.choose(self.meter, subject.contact, subject.options, 1e9, through=True, exact=False)
        self.form = (chosen.reduced or chosen.full).form

    def _try_channels_last(self, x: Tensor) -> None:
        """Convolutions train faster so, but a model that calls `view` on their output refuses."""
        images = [each for each in self.module.parameters() if each.ndim == 4]
        for layout in (torch.channels_last, torch.contiguous_format):
            for weight in images:
                weight.data = torch.empty_like(weight, memory_format=layout).copy_(weight)
            try:
                self.logits(x)
                return
            except RuntimeError:
                continue

    def logits(self, x: Tensor, lens: Lens | None = None, blur: float = 0.0) -> Tensor:
        rows = self.meter.feed.from_space(x.clone().view(len(x), *self.threat.space.shape))
        self.passes += 2 * len(x)
        return self.meter.read(columns(self.model(rows) if lens is None else lens(rows, blur), len(x)), lens)

    def forward(self, x: Tensor) -> Tensor:
        with bfloat16(x.device, self.form.reduced is not None):
            # A lens leaves out a final softmax, through which confident mistakes have no gradient.
            return self.logits(x, Lens(self.model, self.survey, Form()) if self.survey.final else None)

    def attacker(self, x: Tensor, y: Tensor, radius: float) -> Attacker:
        return Attacker(self, Block(self.threat.at(None), x, Goal(y), x[:, :0], y), radius)


class Attacker:
    """An `Oracle` for one batch, with gradients alone. It keeps no ledger, since training checks nothing."""

    def __init__(self, learner: Learner, block: Block, radius: float) -> None:
        self.learner, self.block, self.generator = learner, block, learner.generator
        self.radius, self.blur = radius, 0.0
        # A lens freezes the weights that it sees, so each batch needs a new one.
        self.lens = Lens(learner.model, learner.survey, learner.form)
        self.loss: Callable[[Tensor], Tensor] | None = None  # in place of the attack's own

    def logits(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self.learner.logits(x, self.lens)

    def gradient(self, runs: Runs, x: Tensor, loss: Loss, smoothing: float = 0.0) -> Slope:
        point = x.detach().requires_grad_()
        logits = self.learner.logits(point, self.lens, self.blur)
        value = loss(logits, runs.goal) if self.loss is None else self.loss(logits)
        (gradient,) = torch.autograd.grad(value.sum(), point)
        value = value.detach()
        return Slope(gradient.nan_to_num_(0, 0, 0), value, value, logits.detach())

    def climb(self, steps: int) -> Tensor:
        """Where an attack of so many steps ends, from a random start."""
        block, ask = self.block, cast(Oracle, self)
        runs = block.runs(torch.arange(len(block), device=block.origin.device), steps)
        runs.radius.fill_(self.radius)  # not the threat's, which is cut to whole levels
        moves = schedule(block.threat.norm.name, steps)
        state = moves[0].init(ask, runs)
        self.blur = BLUR * (steps >= FEWEST_TO_BLUR)
        for move in moves:
            state, self.blur = move.step(ask, runs, state), 0.0
            runs.step += 1
        return state.x


def schedule(norm: str, steps: int) -> list[Attack[Any]]:
    """The attack that takes each step."""
    if norm == "l1":
        return [APGDL1(steps)] * steps
    shares = [1 - (1 - LAST_STEP) * step / (steps - 1) for step in range(steps)] if steps > 1 else [ONLY_STEP]
    return [GradientStep(1, FIRST_STEP[norm] * share, start="random") for share in shares]
