"""The audit's moves, as data, and the choice among them by what each has paid."""

import math
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Move:
    name: str
    steps: int
    start: Literal["input", "best", "near best", "random"]
    rate: float = 2.0  # the first step: in radii or, without a radius, as a share of the way
    blur: float = 1.0  # at first, as a multiple of the smoothing that suits this model
    precise: bool = False  # never in reduced precision

    @property
    def passes(self) -> int:
        return 2 * self.steps + 1


@dataclass
class Chooser:
    """Tries each move once, and then favours those with the most progress per pass of late."""

    pay: dict[Move, float] = field(default_factory=dict)
    uses: dict[Move, int] = field(default_factory=dict)

    def choose(self, moves: tuple[Move, ...]) -> Move:
        usual = sum(self.pay.values()) / max(1, len(self.pay)) + 1e-12
        return max(
            moves, key=lambda move: (self.pay.get(move, math.inf) + usual) / (1 + self.uses.get(move, 0))
        )

    def learn(self, move: Move, progress: float, passes: int) -> None:
        rate = progress / max(1, passes)
        self.pay[move] = (self.pay.get(move, rate) + rate) / 2
        self.uses[move] = self.uses.get(move, 0) + 1
