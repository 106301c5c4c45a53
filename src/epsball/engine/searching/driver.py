"""The one loop that steps every attack, and owns its limits."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from epsball.core.protocols import Attack
from epsball.core.runs import Runs
from epsball.engine.searching.oracle import BlockOracle

HELD_VALUES = 2**20  # per state tensor on a CPU, so that a step's arithmetic stays in the cache


def select[State: tuple](state: State, rows: Tensor) -> State:
    make: Any = type(state)
    return make(*(field.index_select(0, rows) for field in state))


def width(ask: BlockOracle, attack: Attack[Any]) -> int:
    """How many runs to step together: whole batches of the model, and at least one."""
    held = HELD_VALUES if attack.footprint == 1 else 8 * HELD_VALUES
    rows, batch = held // (ask.block.threat.space.values * attack.footprint), ask.meter.batch
    return max(rows - rows % batch if rows > batch else rows, math.ceil(batch / attack.footprint))


def drive[State: tuple](
    ask: BlockOracle,
    attack: Attack[State],
    runs: Runs,
    retire: Callable[[Tensor, State], None] | None = None,
    to_the_end: bool = False,
) -> None:
    """Step `runs` until each reaches its horizon, finishes, runs out of queries or has its input broken.

    `retire` gets the positions and last states of runs that ended with their input still open.
    `to_the_end` keeps runs going on broken inputs, for a measurement that must not lose them.
    """
    done = torch.zeros_like(ask.ledger.done) if to_the_end else ask.ledger.done
    waiting = torch.arange(len(runs), device=runs.input.device)
    while len(waiting := waiting[~done[runs.input[waiting]] & (ask.left(runs[waiting]) > 0)]):
        places, waiting = waiting.tensor_split([width(ask, attack)])
        part = runs[places]
        state = attack.init(ask, part)
        ended = done[part.input]
        while True:
            if (finished := getattr(state, "finished", None)) is not None:
                ended |= finished.view(-1)
            if bool(ended.any()):
                wanted = attack.ends_unseen or retire is not None
                if wanted and len(over := (ended & ~done[part.input]).nonzero()[:, 0]):
                    last = select(state, over)
                    if attack.ends_unseen:
                        look_at_last(ask, part[over], getattr(last, "x"))  # noqa: B009
                    if retire is not None:
                        retire(places[over], last)
                going = (~(ended | done[part.input])).nonzero()[:, 0]
                if not len(going):
                    break
                part, places, state = part[going], places[going], select(state, going)
            state = attack.step(ask, part, state)
            part.step += 1
            ended = (part.horizon[:, 0] <= part.step) | done[part.input]
            if ask.meter.limit is not None:
                ended |= ask.left(part) < (2 if attack.access == "gradients" else 1)


def look_at_last(ask: BlockOracle, runs: Runs, x: Tensor) -> None:
    ledger = ask.ledger
    if ledger.stop == "strongest" and ask.single_shot:  # nothing to compare it with
        ledger.propose(runs.input, x, torch.zeros_like(x[:, 0]))
    else:
        precise, ask.precise = ask.precise, True
        ask.logits(runs, x)
        ask.precise = precise
