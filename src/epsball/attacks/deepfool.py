"""DeepFool (Moosavi-Dezfooli et al., 2016): step across the nearest linearised boundary, until fooled."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epsball.attacks.parts.rows import dot, where
from epsball.attacks.parts.tangent import likeliest_rivals, nearest_plane
from epsball.core.norms import TINY
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

SLACK = 20  # times the rounding noise, added to each step's gain
RETREAT = 0.9  # of the way back to the boundary, once across


class Walk(NamedTuple):
    x: Tensor
    rivals: Tensor
    finished: Tensor


@dataclass(frozen=True)
class DeepFool(Attack[Walk]):
    norms = ("l2", "linf")
    minimises = True
    ends_unseen = True

    steps: int = 50
    overshoot: float = 0.02
    candidates: int = 9  # the wrong classes that the first step compares
    shortlist: int = 3  # the nearest of those, which later steps compare

    @property
    def footprint(self) -> int:
        return self.candidates

    def init(self, ask: Oracle, runs: Runs) -> Walk:
        return Walk(runs.ball.centre, likeliest_rivals(runs, self.candidates), runs.radius < 0)

    def step(self, ask: Oracle, runs: Runs, state: Walk) -> Walk:
        ball, count = runs.ball, self.shortlist if runs.step else self.candidates
        normal, gap, margin, rivals = nearest_plane(ask, runs, state.x, state.rivals, count)
        noise = ask.noise(ask.block.logits[runs.input])[:, None]

        # Clipping can halve every step, so the slack is what takes the walk across in the end.
        gain = (1 + self.overshoot) * gap.clamp_min(0) + SLACK * noise
        length = (gain / ball.norm.dual(normal)[:, None].clamp_min(TINY)).clamp_max(1 / TINY)
        x = torch.addcmul(state.x, length, ball.norm.steepest(normal))

        if (across := margin > 2 * noise).any():  # take back the overshoot, for one last look
            rise = dot(normal, state.x - ball.centre).clamp_min(TINY)
            back = (RETREAT * (margin - 2 * noise) / rise).nan_to_num(0).clamp(0, 0.5)
            x = where(across, torch.lerp(state.x, ball.centre, back), x)
        x = ball.clip(x)
        return Walk(x, rivals, across | (x == state.x).all(1, keepdim=True))
