"""The search's replies for a varied model. An example must hold in every view, so the hardest count most."""

import torch
from torch import Tensor

from epsball.core.goal import Goal
from epsball.core.losses import Loss
from epsball.core.runs import Runs
from epsball.engine.meter import Meter
from epsball.models.lens import Lens

FOCUS = 1.5  # a view whose margin is a standard deviation lower weighs e to this power more


def slope_over_views(
    meter: Meter, runs: Runs, x: Tensor, loss: Loss, lens: Lens, smoothing: float, draws: int
) -> tuple[Tensor, ...]:
    """Gradient, loss and logits, as from `Meter.slope`."""
    each = torch.arange(len(runs), device=x.device).repeat(draws)
    goal = runs.goal[each]
    parts = meter.slope(runs.input[each], x[each], lambda out, rows: loss(out, goal[rows]), lens, smoothing)
    return _weighted(parts, goal, draws)


def logits_over_views(meter: Meter, runs: Runs, x: Tensor, lens: Lens | None, draws: int) -> Tensor:
    each = torch.arange(len(runs), device=x.device).repeat(draws)
    return _weighted((meter.logits(runs.input[each], x[each], lens),), runs.goal[each], draws)[0]


def _weighted(parts: tuple[Tensor, ...], goal: Goal, draws: int) -> tuple[Tensor, ...]:
    """Each part, averaged over the draws. The last is the logits."""
    margins = goal.margin(parts[-1]).nan_to_num(0, 0, 0).view(draws, -1)
    spread = margins.std(0, correction=0).clamp_min(1e-12)
    weights = (FOCUS * (margins.mean(0) - margins) / spread).softmax(0)
    return tuple(torch.einsum("dr,dr...->r...", weights, part.unflatten(0, (draws, -1))) for part in parts)
