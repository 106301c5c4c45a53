"""The fixed-radius race as data: its moves, and each effort's budget for them."""

from dataclasses import dataclass

from epsball.scheduler.moves import Move

# Every arm that stays in the race has these in turn, and then a phase's repeats again and again.
LADDER = (
    Move("first steps", 2, "input"),
    Move("short run", 5, "best", rate=1.5),
    Move("long run", 14, "best", rate=1.5),
)
TOP = len(LADDER)
SHARES = (0.35, 0.35, 0.45)  # of what is left of the budget, the most that each of those may take
PRIOR = (2.0, 0.6, 0.3, 0.12)  # gains to expect from each level, until many arms have shown theirs
TRIAL = Move("trial", 3, "input")
SECOND_LOOK = Move("check of written-off inputs", 16, "random", blur=1.4)

REPEATS = (
    Move("restart", 20, "random", blur=1.4),
    Move("partial restart", 20, "near best", rate=0.6, blur=0.3, precise=True),
    Move("restart, more blur", 20, "random", blur=2.8),
    Move("fine steps", 40, "best", rate=0.3, blur=0.2, precise=True),
)
LONG_REPEATS = (
    Move("long restart", 60, "random", blur=1.4),
    Move("long partial restart", 80, "near best", rate=0.4, blur=0.2, precise=True),
    Move("restart, no blur", 30, "random", blur=0),
    Move("wide partial restart", 40, "near best", rate=1, blur=0.7, precise=True),
    Move("fine partial restart", 120, "near best", rate=0.2, blur=0.1, precise=True),
    REPEATS[1],
)


@dataclass(frozen=True)
class Phase:
    """Each effort first runs the phases of those below it, so more effort is never weaker."""

    passes: float  # the most for each unbroken input, counted from the block's start
    least: float  # for a block with five or more unbroken inputs
    caution: float  # an arm races on while it needs less than this multiple of the most that any has gained
    repeats: tuple[Move, ...] = ()
    rounds: int = 4  # a repeat takes at most this part of what is left
    tries: int = 0  # the most repeats, for an arm that needs next to nothing
    few: int = 0  # rows up to which an arm may have two tries at once: quicker, and a little less sure


PHASES = (
    Phase(30, 300, 1.0),
    Phase(160, 5000, 1.5, REPEATS, 4, 10, few=80),
    Phase(4000, 170_000, 4.0, LONG_REPEATS, 40, 200),
)
EARLY_FALL, LATE_FALL = 12, 40  # passes allowed for any input, and more for one that fell after a struggle
