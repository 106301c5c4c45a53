"""Szegedy et al., 2014: box-constrained L-BFGS on ‖change‖² + c · cross-entropy.

Without a target, the cross-entropy is that of all wrong classes together. A step asks about one point,
which the line search accepts or not, so no run waits for another's line search.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.attacks.parts.constant import Trial, linear_constant
from epsball.attacks.parts.rows import dot, where
from epsball.core.goal import Goal
from epsball.core.losses import log_odds
from epsball.core.norms import TINY, room
from epsball.core.protocols import Attack, Oracle
from epsball.core.runs import Runs

CLOSE_ENOUGH = 0.002  # the distance follows the constant closely


def log_chance(logits: Tensor, goal: Goal) -> Tensor:
    """The log-probability of the classes that meet the goal: minus their cross-entropy."""
    return F.logsigmoid(log_odds(logits, goal))


class Iterate(NamedTuple):
    x: Tensor  # the last accepted point
    pull: Tensor  # the gradient of `log_chance` there
    chance: Tensor  # [rows, 1]: `log_chance` there
    margin: Tensor
    length: Tensor  # the line search's share of the full step
    moves: Tensor  # [rows, memory, values]: a ring of the last moves
    turns: Tensor  # what each did to the objective's gradient
    weights: Tensor  # [rows, memory, 1]: 1 / (move · turn), or 0 for a pair that is not to be used
    scale: Tensor  # of the inverse Hessian, before the pairs correct it
    trial: Tensor
    finished: Tensor


def newton_step(gradient: Tensor, state: Iterate, step: int) -> Tensor:
    """The inverse Hessian times `gradient`, by the two-loop recursion."""
    memory = state.moves.shape[1]
    slots = [(step - age) % memory for age in range(1, min(step, memory) + 1)]
    pairs = [(state.moves[:, slot], state.turns[:, slot], state.weights[:, slot]) for slot in slots]
    result, shares = gradient.clone(), []
    for move, turn, weight in pairs:
        shares.append(weight * dot(move, result))
        result.addcmul_(shares[-1], turn, value=-1)
    result *= state.scale
    for move, turn, weight in reversed(pairs):
        result.addcmul_(shares.pop() - weight * dot(turn, result), move)
    return result


@dataclass(frozen=True)
class LBFGS(Attack[Iterate]):
    norms = ("l2",)
    minimises = True

    steps: int = 50  # in a round, at most
    rounds: int = 12
    memory: int = 5
    constant: float | None = None  # the first c; by default from the gradient at the input

    @property
    def horizon(self) -> int:
        return self.steps * self.rounds

    @property
    def footprint(self) -> int:
        return 2 * self.memory

    def init(self, ask: Oracle, runs: Runs) -> Iterate:
        x, one = runs.ball.centre, torch.ones_like(runs.radius)
        slope = ask.gradient(runs, x, log_chance)
        # The cross-entropy has half a hinge's slope at the boundary.
        constant = (
            self.constant * one if self.constant else 2 * linear_constant(slope, ask.block.threat.space.span)
        )
        moves = x.new_zeros(len(x), self.memory, x.shape[1])
        return Iterate(
            x=x,
            pull=slope.gradient,
            chance=slope.loss[:, None],
            margin=slope.margin[:, None],
            length=one,
            moves=moves,
            turns=torch.zeros_like(moves),
            weights=torch.zeros_like(moves[..., :1]),
            scale=one / 2,
            trial=Trial.first(constant).pack(),
            finished=one < 0,
        )

    def step(self, ask: Oracle, runs: Runs, state: Iterate) -> Iterate:
        ball, trial, step = runs.ball, Trial.unpack(state.trial), runs.step
        constant, change = trial.constant, state.x - ball.centre
        objective = dot(change, change) - constant * state.chance
        gradient = torch.addcmul(2 * change, constant, state.pull, value=-1)

        free = room(-gradient, ball.low - state.x, ball.high - state.x).sign_()  # not held by a bound
        direction = newton_step(gradient * free, state, step).mul_(free).nan_to_num_(0, 0, 0)
        x = ball.clip(torch.addcmul(state.x, state.length, direction, value=-1))
        slope = ask.gradient(runs, x, log_chance)
        move, change, chance = x - state.x, x - ball.centre, slope.loss[:, None]
        reached = dot(change, change) - constant * chance
        accepted = reached < objective + 1e-4 * dot(gradient, move).clamp_max(0)

        # A rejected point shows the curvature as well as an accepted one.
        turn = torch.addcmul(2 * move, constant, state.pull - slope.gradient).mul_(free)
        curvature, slot = dot(move, turn), step % self.memory
        convex = curvature > 1e-3 * dot(move, move) + TINY
        state.moves[:, slot], state.turns[:, slot] = move, turn
        state.weights[:, slot] = torch.where(convex, 1 / curvature, 0)
        scale = torch.where(convex, curvature / dot(turn, turn), state.scale)

        margin = torch.where(accepted, slope.margin[:, None], state.margin)
        trial = trial.after(torch.fmin(reached, objective), margin, step, self.steps, CLOSE_ENOUGH)
        going = trial.age > 0  # the curvature of one round says little about the next
        state.weights.mul_(going[..., None])
        return state._replace(
            x=where(accepted, x, state.x),
            pull=where(accepted, slope.gradient, state.pull),
            chance=torch.where(accepted, chance, state.chance),
            margin=margin,
            length=torch.where(accepted | ~going, 1, state.length / 2),
            scale=torch.where(going, scale, 0.5),
            trial=trial.pack(),
            finished=trial.rounds >= self.rounds,
        )
