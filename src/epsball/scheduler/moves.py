"""The race's moves, as data, and the choice among them by what each has paid."""

import math
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Move:
    name: str
    steps: int
    start: Literal["input", "best", "corner"]
    rate: float = 2.0  # the first step, in radii
    blur: float = 1.0  # a multiple of the smoothing that suits this model
    precise: bool = False  # never in reduced precision

    @property
    def passes(self) -> int:
        return 2 * self.steps + 1


# Every arm that stays in the race has these, in turn.
LADDER = (
    Move("first steps", 2, "input"),
    Move("short run", 5, "best", rate=1.5),
    Move("long run", 14, "best", rate=1.5),
)

# Then any of these, again and again.
REPEATS = (
    Move("restart", 20, "corner", blur=1.4),
    Move("fine steps", 20, "best", rate=0.4, blur=0.3, precise=True),
    Move("restart, more blur", 20, "corner", blur=2.8),
    Move("restart, little blur", 20, "corner", blur=0.5),
)

LONG_REPEATS = (
    Move("long restart", 80, "corner", blur=1.4, precise=True),
    Move("long restart, more blur", 80, "corner", blur=2.8, precise=True),
    Move("long restart, little blur", 80, "corner", blur=0.4, precise=True),
    Move("restart, no blur", 40, "corner", blur=0, precise=True),
    Move("long fine steps", 80, "best", rate=0.5, blur=0.2, precise=True),
)


@dataclass
class Chooser:
    """Tries each move once, and then favours those with the most progress per pass of late."""

    pay: dict[Move, float] = field(default_factory=dict)
    uses: dict[Move, int] = field(default_factory=dict)

    def choose(self, moves: tuple[Move, ...]) -> Move:
        usual = sum(self.pay.values()) / max(1, len(self.pay)) + 1e-12
        return max(moves, key=lambda move: (self.pay.get(move, math.inf) + usual) / (1 + self.uses.get(move, 0)))

    def learn(self, move: Move, progress: float, passes: int) -> None:
        rate = progress / max(1, passes)
        self.pay[move] = (self.pay.get(move, rate) + rate) / 2
        self.uses[move] = self.uses.get(move, 0) + 1
