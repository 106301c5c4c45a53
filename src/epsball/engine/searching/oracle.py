"""The oracle that attacks ask: it holds them to the budget, and shows the ledger every point."""

from collections.abc import Callable

import torch
from torch import Tensor

from epsball.core import losses
from epsball.core.losses import Loss
from epsball.core.protocols import Slope
from epsball.core.runs import Runs
from epsball.engine.hardware import whole_float32
from epsball.engine.opening.contact import Contact
from epsball.engine.opening.forms import Forms
from epsball.engine.searching.ledger import Ledger
from epsball.engine.searching.views import logits_over_views, slope_over_views
from epsball.models.lens import Form

AVERAGED_DRAWS = 6  # gradients of a random model, per step
SETTLING = 2  # checks kept back, per draw, to confirm the last points


class BlockOracle:
    """`Oracle`, for one block. Without `forms` there are no gradients, and every reply is the model's own."""

    def __init__(
        self, ledger: Ledger, forms: Forms | None, contact: Contact, generator: torch.Generator, first: bool
    ) -> None:
        self.ledger, self.forms, self.contact, self.generator = ledger, forms, contact, generator
        self.access = contact.access
        self.block, self.judge, self.meter = ledger.block, ledger.judge, ledger.meter
        self.random = self.judge.draws > 1
        self.draws = AVERAGED_DRAWS if self.random and forms is not None else 1
        self.precise = False  # whether to shun reduced precision, for close calls
        self.single_shot = False  # whether each input gets one point only
        self.loss: Loss = losses.margin  # what "strongest" ranks by
        plain = forms is not None and forms.full.form == Form() and not (self.random or contact.survey.final)
        self._clean_graph = first and plain and len(contact.point) == len(self.block)
        confirming = 5 if self.block.threat.space.grid and ledger.stop == "smallest" else SETTLING
        wanted = 1 if ledger.stop == "strongest" else 1 + confirming
        self.reserve = self.meter.model.spare + self.judge.draws * min(
            wanted, 1 + (self.meter.limit or 1000) // (10 * self.judge.draws)
        )

    def clean_logits(self, inputs: Tensor) -> Tensor:
        """On the search's own scale, which has no softmax to round unlikely classes to nothing."""
        if self.forms is None or not self.contact.survey.final:
            return self.block.logits[inputs]
        return self.logits(self.block.runs(inputs), self.block.origin[inputs])

    def left(self, runs: Runs) -> Tensor:
        if self.meter.limit is None:
            return torch.full_like(runs.input, 2**40)
        return (self.meter.limit - self.reserve - self.meter.spent[runs.input]).clamp_min(0)

    def noise(self, logits: Tensor) -> Tensor:
        return self.judge.noise(logits)

    def gradient(self, runs: Runs, x: Tensor, loss: Loss, smoothing: float = 0.0) -> Slope:
        self.loss = loss
        blank = None if self.meter.limit is None else loss(self._unanswered(len(runs)), runs.goal)
        if blank is None or (rows := self._affordable(runs, self.draws * (1 + blank[0].numel()))) is None:
            gradient, value, logits = self._slope(runs, x, smoothing)
        else:
            gradient, value, logits = (
                x.new_zeros((*blank.shape, x.shape[1])),
                blank,
                self._unanswered(len(runs)),
            )
            if len(rows):
                gradient[rows], value[rows], logits[rows] = self._slope(runs[rows], x[rows], smoothing)
        self.meter.mend(gradient)
        if self.block.bounds is not None:  # or a step's length would be spent on values that cannot move
            free = runs.ball.high > runs.ball.low
            gradient = gradient * (free[:, None] if gradient.ndim == 3 else free)
        margin = runs.goal.margin(logits)
        self._observe(runs, x, logits, margin, own=False, counts=runs.step > 0)
        return Slope(gradient, value, margin, logits)

    def logits(self, runs: Runs, x: Tensor) -> Tensor:
        return self._each_point(runs, x, lambda runs, x: self._logits(runs, x)[0])

    def fooled(self, runs: Runs, x: Tensor) -> Tensor:
        return self._each_point(runs, x, lambda runs, x: self._logits(runs, x)[1] > 0)

    def _each_point(self, runs: Runs, x: Tensor, ask: Callable[[Runs, Tensor], Tensor]) -> Tensor:
        if x.ndim == 2:
            return ask(runs, x)
        rows = torch.arange(len(runs), device=x.device).repeat_interleave(x.shape[1])
        return ask(runs[rows], x.flatten(0, 1)).unflatten(0, x.shape[:2])

    def _logits(self, runs: Runs, x: Tensor) -> tuple[Tensor, Tensor]:
        rows = self._affordable(runs, self.draws) if len(runs) else runs.input
        if rows is None:
            logits = self._scores(runs, x)
        else:
            answered = self._scores(runs[rows], x[rows]) if len(rows) else None
            logits = self._unanswered(len(runs))
            if answered is not None:
                logits[rows] = answered
        margin = runs.goal.margin(logits)
        self._observe(runs, x, logits, margin, own=self.forms is None and not self.random, counts=True)
        return logits, margin

    def _slope(self, runs: Runs, x: Tensor, smoothing: float) -> tuple[Tensor, ...]:
        assert self.forms is not None, "an attack must declare that it needs gradients"
        meter, lens, loss = self.meter, self.forms.lens(len(x), self.precise), self.loss
        if (shared := self._from_opening(runs, x, loss)) is not None:
            return shared
        with whole_float32(x.device, self.precise):
            if meter.model.varied and self.draws > 1:
                return slope_over_views(meter, runs, x, loss, lens, smoothing, self.draws)
            draws = [
                meter.slope(
                    runs.input, x, lambda logits, rows: loss(logits, runs.goal[rows]), lens, smoothing
                )
                for _ in range(self.draws)
            ]
        return (
            draws[0] if self.draws == 1 else tuple(torch.stack(p).mean(0) for p in zip(*draws, strict=True))
        )

    def _scores(self, runs: Runs, x: Tensor) -> Tensor:
        meter, lens = self.meter, None if self.forms is None else self.forms.lens(len(x), self.precise)
        with whole_float32(x.device, self.precise):
            if self.draws == 1:
                return meter.logits(runs.input, x, lens, self.reserve)
            if meter.model.varied:
                return logits_over_views(meter, runs, x, lens, self.draws)
            return torch.stack([meter.logits(runs.input, x, lens) for _ in range(self.draws)]).mean(0)

    def _observe(
        self, runs: Runs, x: Tensor, logits: Tensor, margin: Tensor, own: bool, counts: bool
    ) -> None:
        threat = self.block.threat
        if self.ledger.stop == "strongest":
            if not counts:
                return
            inside = threat.admits(runs.ball.distance(x))  # an attack may look beyond the ball
            self.ledger.propose(runs.input, x, torch.where(inside, -self.loss(logits, runs.goal), torch.inf))
            return
        # A waiting point should be clear of rounding noise already, or its confirmation is wasted.
        least = 0 if own or self.ledger.stop == "first" else self.judge.noise(logits)
        hits = (margin > least).nonzero()[:, 0]
        if len(hits):
            inputs, points = runs.input[hits], x.index_select(0, hits)
            distance = threat.norm.size(self.block.origin.index_select(0, inputs).sub_(points))
            verdict = self.judge.of(logits[hits], runs.goal[hits]) if own else None
            self.ledger.offer(inputs, points, distance, margin[hits], verdict)

    def _affordable(self, runs: Runs, cost: int) -> Tensor | None:
        mask = self.meter.affordable(runs.input, cost, self.reserve)
        return None if mask is None else mask.nonzero()[:, 0]

    def _unanswered(self, rows: int) -> Tensor:
        return self.block.origin.new_full((rows, self.meter.reader.classes), torch.nan)

    def _from_opening(self, runs: Runs, x: Tensor, loss: Loss) -> tuple[Tensor, Tensor, Tensor] | None:
        """On a few inputs the clean pass is a third of all the work, so a first step from them reuses it."""
        opening, usable, self._clean_graph = self.contact, self._clean_graph, False
        if not usable or len(runs.input.unique()) < len(runs) or not torch.equal(x, runs.ball.centre):
            return None
        with torch.enable_grad():
            logits = opening.logits[runs.input]
            value = loss(logits, runs.goal)
            gradient = self.meter.differentiate(
                torch.arange(len(self.block), device=x.device), opening.point, value
            )
        return gradient[runs.input], value.detach(), logits.detach()
