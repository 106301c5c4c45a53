"""The least change that gives a linear function a wanted gain, with bounds and whole steps.

Moves are taken the way that gains, so all is non-negative: `slope`, `room` and the answer are
[rows, columns], and `wanted` is [rows, 1]. Under L∞ a bisection is exact. Under the other norms it is a
knapsack problem, solved by branch and bound on its Lagrangian relaxation.
"""

import torch
from torch import Tensor

from epsball.core.norms import L0, L2, Linf, Norm
from epsball.engine.searching.ledger import winners

HALVINGS = 50
TOLERANCE = 1e-4  # of the cost; a branch that cannot gain more is dropped
MOST_NODES = 400  # for each row, at one depth
MOST_DEPTH = 200


def least_change(
    norm: Norm, slope: Tensor, room: Tensor, steps: Tensor, wanted: Tensor
) -> tuple[Tensor, Tensor]:
    """The moves, which are all of `room` where no gain is enough, and whether each row's are proved least."""
    room = room * (slope > 0)
    steps = room if isinstance(norm, L0) else steps.expand_as(room)
    best, proved = room.clone(), torch.ones_like(wanted[:, 0], dtype=torch.bool)
    if isinstance(norm, Linf):
        low, high = 0 * wanted, room.amax(1, keepdim=True)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            moves = on_steps(room.minimum(middle), steps, 0)
            enough = (moves * slope).sum(1, keepdim=True) >= wanted
            low, high, best = low.where(enough, middle), middle.where(enough, high), moves.where(enough, best)
        return best, proved

    least = cost(norm, best)
    rows, low, high = torch.arange(len(room)), 0 * room, room
    for _ in range(MOST_DEPTH):
        able = (high * slope[rows]).sum(1) >= wanted[rows, 0]
        rows, low, high = rows[able], low[able], high[able]
        if not len(rows):
            break
        blend, bound = relaxed(norm, slope[rows], low, high, steps[rows], wanted[rows])
        floor, found = on_steps(blend, steps[rows], 0), on_steps(blend, steps[rows], 1)
        costs = cost(norm, found)
        top = winners(rows, -costs)
        top = top[costs[top] < least[rows[top]]]
        best[rows[top]], least[rows[top]] = found[top], costs[top]

        bound = (bound - 1e-9).ceil() if isinstance(norm, L0) else bound
        going = bound < least[rows] * (1 - TOLERANCE)
        crowded = rows[going].bincount(minlength=len(room)) > MOST_NODES
        proved &= ~crowded
        going &= ~crowded[rows]
        rows, low, high, floor, found = (each[going] for each in (rows, low, high, floor, found))
        split = ((found - floor) * slope[rows]).argmax(1, keepdim=True)
        low = torch.cat([low, low.scatter(1, split, found.gather(1, split))])
        high = torch.cat([high.scatter(1, split, floor.gather(1, split)), high])
        rows = rows.repeat(2)
    proved[rows] = False
    return best, proved


def cost(norm: Norm, moves: Tensor) -> Tensor:
    return norm.size(moves) ** (2 if isinstance(norm, L2) else 1)


def on_steps(moves: Tensor, steps: Tensor, lift: float) -> Tensor:
    """Rounded down at a `lift` of 0, to the nearest at 0.5, and up at 1."""
    counts = (moves / steps.clamp_min(1e-300) + lift + 1e-7 * (1 - 2 * lift)).floor()
    return torch.where(steps > 0, counts * steps, moves)


def relaxed(
    norm: Norm, slope: Tensor, low: Tensor, high: Tensor, steps: Tensor, wanted: Tensor
) -> tuple[Tensor, Tensor]:
    """The best moves if one may stop between two steps, and their cost, which bounds the true one."""
    cheap, dear = torch.full_like(wanted, -60.0), torch.full_like(wanted, 60.0)
    short, ample = low, high
    for _ in range(HALVINGS):
        middle = (cheap + dear) / 2
        worth = slope * middle.exp()
        if isinstance(norm, L2):
            moves = on_steps(worth / 2, steps, 0.5).clamp(low, high)
        else:
            moves = torch.where((worth * steps if isinstance(norm, L0) else worth) > 1, high, low)
        enough = (moves * slope).sum(1, keepdim=True) >= wanted
        cheap, dear = cheap.where(enough, middle), middle.where(enough, dear)
        short, ample = short.where(enough, moves), moves.where(enough, ample)
    reached, more = ((each * slope).sum(1, keepdim=True) for each in (short, ample - short))
    share = ((wanted - reached) / more.clamp_min(1e-300)).clamp(0, 1)
    return short.lerp(ample, share), cost(norm, short).lerp(cost(norm, ample), share[:, 0])
