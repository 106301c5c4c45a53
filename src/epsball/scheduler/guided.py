"""What the audits by gradient share: finding the blur, and what to do when gradients mislead."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from epsball.engine.searching.driver import drive
from epsball.engine.searching.oracle import BlockOracle
from epsball.engine.searching.search import Search
from epsball.scheduler.arms import Arms
from epsball.scheduler.diagnosis import describe_blur, describe_model
from epsball.scheduler.grope import Found, Grope

BLURS = (0.03, 0.1, 0.25, 0.5, 0.9)  # in standard deviations of a layer's input
TRIAL_ARMS = 16


class Guided(Search):
    """`blind` is the search from scores alone, to fall back on."""

    through = True
    tie = 0.0  # the least blur that comes within this of the best one wins
    slack: float  # by how much a blur may trail the best before larger ones are not tried

    def __init__(self, blind: Search) -> None:
        super().__init__()
        self.blind = blind
        blind.moves, blind.findings = self.moves, self.findings
        self.smoothing: float | None = None

    @abstractmethod
    def search(self, arms: Arms) -> None: ...

    def run(self, ask: BlockOracle) -> None:
        if len(ask.ledger.pending()):
            self.ask, self.arms, self.fell_back = ask, Arms(ask), False
            self.blind_passes = 0
            for code, text in describe_model(ask.contact.survey, self.arms):
                self.note(code, text)
            self.search(self.arms)

    @property
    def blur(self) -> float:
        return BLURS[0] if self.smoothing is None else self.smoothing

    def find_blur(self, ranked: Tensor, height: Callable[[Tensor, float], float]) -> None:
        """Once a job: the blur under which a few of the `ranked` arms get furthest in a few steps."""
        if not self.ask.contact.survey.has_kinks:
            self.smoothing = 0.0
        if self.smoothing is not None or not len(ranked):
            return
        # Not the very first alone, which any blur breaks, and not the hopeless.
        places = torch.linspace(0, (len(ranked) - 1) * 0.6, TRIAL_ARMS, device=ranked.device).round().long()
        sample, heights = ranked[places.unique()], []
        with self.move(self.ask, "trial of the blur", len(sample)):
            for blur in BLURS:
                heights.append(height(sample, blur))
                if heights[-1] < max(heights) - self.slack:
                    break
        self.smoothing = next(
            blur for blur, each in zip(BLURS, heights, strict=False) if each >= max(heights) - self.tie
        )
        if text := describe_blur(self.ask.contact.survey, self.smoothing, max(heights) - heights[0]):
            self.note("dead-units", text)

    def sample(self, items: Tensor, count: int) -> Tensor:
        return items[torch.randperm(len(items), generator=self.ask.generator, device=items.device)[:count]]

    def grope(self, inputs: Tensor, points: Tensor, radius: Tensor | None = None) -> Tensor:
        """The margin that a short search without gradients reaches; infinite where it breaks the input."""
        attack = Grope(points)
        runs = self.ask.block.runs(inputs, attack.horizon)
        margins = torch.full_like(points[:, 0], -math.inf)

        def retire(places: Tensor, state: Found) -> None:
            margins[places] = state.margin

        with self.move(self.ask, "check without gradients", len(inputs)):
            drive(self.ask, attack, runs if radius is None else replace(runs, radius=radius), retire)
        return margins.masked_fill_(self.ask.ledger.done[inputs], math.inf)

    def fall_back(self, why: str, inputs: Tensor | None = None) -> None:
        """Search these inputs, or all that are open, from scores alone."""
        ask, ledger, meter = self.ask, self.ask.ledger, self.ask.meter
        if self.fell_back or not len(ledger.pending()):
            return
        self.fell_back = inputs is None
        self.note(
            "misleading-gradients", f"{why} The audit went on from the model's scores alone.", inputs is None
        )
        resting = ~ledger.done if inputs is not None else torch.zeros_like(ledger.done)
        resting[slice(0) if inputs is None else inputs] = False
        limit, forms, draws = meter.limit, ask.forms, ask.draws
        ledger.settle()
        ledger.done |= resting
        meter.limit = limit or int(meter.spent[ledger.pending()].max()) + (self.blind.queries or 0)
        ask.forms, ask.draws = None, 1
        before = meter.passes
        try:
            self.blind.run(ask)
            ledger.settle()
        finally:
            meter.limit, ask.forms, ask.draws = limit, forms, draws
            ledger.done &= ~resting
            self.blind_passes += meter.passes - before
