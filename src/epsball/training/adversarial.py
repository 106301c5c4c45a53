"""The losses of adversarial training.

PGD: Madry et al., 2018. TRADES: Zhang et al., 2019. One step from a random start: Wong et al., 2020.
"""

from dataclasses import dataclass, field

import torch.nn.functional as F
from torch import Tensor

from epsball.training.learner import Attacker, Learner

METHODS = ("pgd", "trades", "fast")
RAMP = 0.2  # of the training, over which the radius grows. A full one at once can leave a constant model.
REMEASURE = 8  # updates between fittings of the blur to the layers, at each of which a GPU is waited for

# A model can learn to defeat one step alone, within a few dozen updates, and is then not robust at all.
WATCH_EVERY, RECOVERY = 25, 100  # updates
WATCH_STEPS = 10
COLLAPSE = 0.2  # of a batch: right under the training attack, and wrong under the longer one


@dataclass
class Tally:
    """All that the loss remembers, so that it can be saved."""

    steps: int  # of the attack, on average; the guard may add to them
    until_watch: int = WATCH_EVERY
    broken: Tensor | int = 0
    updates: int = 0
    spreads: dict[tuple[str, int], float] = field(default_factory=dict)


@dataclass
class AdversarialLoss:
    method: str
    eps: float
    beta: float
    tally: Tally

    def __call__(self, learner: Learner, x: Tensor, y: Tensor, progress: float) -> Tensor:
        learner.eval()  # the attack must not move batch norm's statistics, nor meet dropout
        attacker = learner.attacker(x, y, self.eps * min(1, 0.05 + progress / RAMP))
        if self.tally.updates % REMEASURE == 0:
            self.tally.spreads.clear()
        self.tally.updates += 1
        attacker.lens.spreads = self.tally.spreads
        if self.method == "trades":
            clean = attacker.logits(x)
            attacker.loss = lambda logits: divergence(clean, logits)
        # A young model falls to any attack, and the last updates decide what stays hidden from a weak one.
        growth = 1 if self.method == "fast" else 0.5 + progress
        examples = attacker.climb(max(1, round(self.tally.steps * growth)))
        if self.method == "fast":
            self.guard(attacker, examples, y)
        learner.train()
        logits = learner(examples)
        self.tally.broken = self.tally.broken + (logits.argmax(1) != y).sum()
        if self.method != "trades":
            return F.cross_entropy(logits, y)
        clean = learner(x)
        return F.cross_entropy(clean, y) + self.beta * divergence(clean, logits).mean()

    def guard(self, attacker: Attacker, examples: Tensor, y: Tensor) -> None:
        """Now and then hold the attack against a longer one. If it has fallen behind, lengthen it."""
        tally = self.tally
        tally.until_watch -= 1
        if tally.until_watch > 0 or tally.steps >= WATCH_STEPS:
            return
        short, long = (attacker.logits(x).argmax(1) == y for x in (examples, attacker.climb(WATCH_STEPS)))
        collapsed = int(short.sum() - long.sum()) > COLLAPSE * len(y)
        tally.steps += collapsed
        tally.until_watch = RECOVERY if collapsed else WATCH_EVERY


def divergence(clean: Tensor, logits: Tensor) -> Tensor:
    """Per row, Kullback and Leibler's, of the changed prediction from the clean one."""
    return F.kl_div(logits.log_softmax(1), clean.log_softmax(1), reduction="none", log_target=True).sum(1)
