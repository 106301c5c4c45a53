"""How large a block may be, and how far its search has got."""

import torch

from epsball.engine.opening.subject import Subject
from epsball.engine.searching.ledger import Ledger

BLOCK_PRODUCTS = 2e13  # a few minutes of a CPU, which is the most that a kill should cost
FEWEST_ROWS, MOST_ROWS = 64, 1000
SERVER_ROWS = 100
ACCELERATOR = 10  # times as much


def block_rows(subject: Subject, passes: float) -> int:
    """A block is saved only once it is finished, so a slow job gets smaller ones than memory would allow."""
    if subject.model.queries is not None:
        return SERVER_ROWS
    rows = min(
        MOST_ROWS * max(1, 100 / passes), BLOCK_PRODUCTS / max(1, subject.contact.survey.products * passes)
    )
    return int(max(FEWEST_ROWS, rows) * (1 if subject.model.device.type == "cpu" else ACCELERATOR))


class Pace:
    """`passes` is the most that an input is expected to cost. Those that are broken early cost less."""

    def __init__(self, ledger: Ledger, passes: float) -> None:
        self.ledger, self.passes = ledger, min(passes, ledger.meter.limit or passes)
        self.attacked, self.before, self.reached = ledger.pending(), ledger.meter.spent.clone(), 0.0
        self.history: list[tuple[float, int]] = []  # passes spent, and inputs done

    def share(self) -> float:
        spent = (self.ledger.meter.spent - self.before)[self.attacked].float()
        begun = spent > 0
        if not bool(begun.any()):
            return 0.0
        done, total = self.ledger.done[self.attacked], float(spent.sum())
        left = torch.where(done, 0, (self.passes - spent).clamp_min(0))
        if not self.history or total > 1.05 * self.history[-1][0]:
            self.history.append((total, int(done.sum())))
        # Inputs will go on breaking as they have over the later half of the passes.
        then, broken = next((each for each in reversed(self.history) if each[0] <= total / 2), (0, 0))
        if rate := (int(done.sum()) - broken) / (total - then):
            left = -(-rate * left).expm1() / rate
        # Those that are still waiting will cost what the others do.
        whole = float((spent + left)[begun].mean()) * len(spent)
        self.reached = max(self.reached, min(0.99, total / whole))
        return self.reached
