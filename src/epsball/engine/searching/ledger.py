"""Each input's best example, and whether it is done. The search proposes; the user's model decides."""

import math

import torch
from torch import Tensor

from epsball.core.protocols import Stop
from epsball.core.runs import Block
from epsball.engine.judge import Judge, Verdict

STRETCHES = (1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1, 3, 10)


def winners(inputs: Tensor, merit: Tensor) -> Tensor:
    """The best row of each input. An indexed write with repeated indices would mix their rows."""
    order = merit.argsort(descending=True, stable=True)
    ordered, regroup = inputs[order].sort(stable=True)
    first = torch.ones_like(ordered, dtype=torch.bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return order[regroup[first]]


class Ledger:
    def __init__(self, block: Block, judge: Judge, stop: Stop, done: Tensor, labels_only: bool) -> None:
        self.block, self.judge, self.stop, self.done, self.labels_only = block, judge, stop, done, labels_only
        self.meter = judge.meter
        # A share of the distance. A label alone cannot show how near the boundary a point lies.
        self.off_boundary = (3e-3 if judge.precision > judge.floor else 1e-4) * labels_only
        self.x = block.origin.clone()  # confirmed examples
        self.distance = torch.full_like(self.x[:, 0], math.inf)
        self.prediction = torch.full_like(block.prediction, -1)
        self.found_at = torch.full_like(block.prediction, -1)
        # Under "smallest" and "strongest", points wait here unconfirmed: most are soon beaten.
        self.proposal = torch.empty_like(self.x)
        self.proposal_class = self.prediction.clone()  # where the user's model has named one
        self.rank = torch.full_like(self.distance, math.inf)  # the distance, or minus the loss
        self.secured = self.rank.clone()  # the distance at which `_secure` last tried
        self.trace: list[Tensor] = []

    @property
    def best(self) -> Tensor:
        """Under "smallest", each input's least distance so far, confirmed or not."""
        return torch.minimum(self.distance, self.rank)

    @property
    def best_x(self) -> Tensor:
        return torch.where((self.rank < self.distance)[:, None], self.proposal, self.x)

    def pending(self) -> Tensor:
        return (~self.done).nonzero()[:, 0]

    def offer(
        self, inputs: Tensor, x: Tensor, distance: Tensor, margin: Tensor, verdict: Verdict | None
    ) -> None:
        """Points that seem to fool. A `verdict` comes with them if the user's own model was asked."""
        threat = self.block.threat
        useful = threat.admits(distance) & ~self.done[inputs]
        if self.stop == "smallest":
            useful &= distance < self.best[inputs]
        rows = useful.nonzero()[:, 0]
        if not len(rows):
            return
        rows = rows[winners(inputs[rows], (margin if self.stop == "first" else -distance)[rows])]
        if self.stop == "smallest" and self.meter.limit is not None:
            self.trace.append(
                torch.stack([inputs[rows], self.meter.spent[inputs[rows]], distance[rows]], 1).double()
            )
        seen = verdict is not None and not threat.space.coarse  # the model itself saw a valid point
        if verdict is not None and seen and not self.labels_only:
            sure, rows = rows[verdict.firm[rows]], rows[~verdict.firm[rows]]
            self._record(inputs[sure], x[sure], distance[sure], verdict.prediction[sure], True)
        if self.stop == "smallest":
            self.propose(inputs[rows], x[rows], distance[rows])
            self.proposal_class[inputs[rows]] = (
                verdict.prediction[rows] if verdict is not None and seen else -1
            )
            if not seen and self.meter.model.queries is not None:
                self._secure(inputs[rows], x[rows], distance[rows])
        elif len(rows):
            self.confirm(inputs[rows], x[rows], self.off_boundary)

    def _secure(self, inputs: Tensor, x: Tensor, distance: Tensor) -> None:
        """A server may go down before `settle`, so confirm a valid point whenever the distance halves."""
        due = distance < self.secured[inputs] / 2
        self.secured[inputs[due]] = distance[due]
        self.confirm(inputs[due], x[due], 0.25)

    def propose(self, inputs: Tensor, x: Tensor, rank: Tensor) -> None:
        """Keep each input's point of least rank."""
        rows = (rank < self.rank[inputs]).nonzero()[:, 0]
        rows = rows[winners(inputs[rows], -rank[rows])]
        self.proposal.index_copy_(0, inputs[rows], x.index_select(0, rows))
        self.rank[inputs[rows]] = rank[rows]

    def confirm(self, inputs: Tensor, x: Tensor, stretch: Tensor | float = 0.0) -> Tensor:
        """Ask the user's model about valid points near `x`, one per input. Returns which fooled it firmly."""
        firm = torch.zeros_like(inputs, dtype=torch.bool)
        reserve = self.judge.draws + self.meter.model.spare
        affordable = self.meter.affordable(inputs, self.judge.draws, reserve)
        rows = (~firm if affordable is None else affordable).nonzero()[:, 0]
        if not len(rows):
            return firm
        runs = self.block.runs(inputs)
        if isinstance(stretch, Tensor) or stretch:
            x = x + stretch * (x - runs.ball.centre)
            x = runs.ball.clip(x) if self.block.threat.eps is None else runs.ball.project(x)
        x = self.block.threat.snap(runs.ball, x)
        distance = runs.ball.distance(x)[rows]
        verdict = self.judge(inputs[rows], x[rows], runs.goal[rows])
        inside = self.block.threat.admits(distance)
        firm[rows] = kept = verdict.firm & inside
        if self.stop == "first":  # a shaky example is kept for want of better, and the search goes on
            kept = kept | (self.judge.shaky(verdict, runs.goal[rows]) & inside)
        else:
            kept = kept & (distance < self.distance[inputs[rows]])
        kept = kept.nonzero()[:, 0]
        rows = rows[kept]
        self._record(inputs[rows], x[rows], distance[kept], verdict.prediction[kept], firm[rows])
        return firm

    def _record(
        self, inputs: Tensor, x: Tensor, distance: Tensor, prediction: Tensor, firm: Tensor | bool
    ) -> None:
        if not len(inputs):
            return
        self.x[inputs], self.distance[inputs], self.prediction[inputs] = x, distance, prediction
        self.found_at[inputs] = torch.where(
            self.found_at[inputs] < 0, self.meter.spent[inputs], self.found_at[inputs]
        )
        if self.stop == "first":
            self.done[inputs] |= firm

    def settle(self) -> None:
        """Turn the waiting points into examples."""
        waiting = (self.rank < self.distance).nonzero()[:, 0]
        if not len(waiting):
            return
        x = self.proposal[waiting]
        if self.stop == "strongest":  # kept whether or not they fool, so the final check is the only one
            ball = self.block.runs(waiting).ball
            self.x[waiting] = self.block.threat.snap(ball, x)
            self.distance[waiting] = ball.distance(self.x[waiting])
        elif self.block.threat.space.grid:
            self._settle_on_grid(waiting, x)
        else:
            self._settle_off_grid(waiting, x)
        self.rank[waiting] = math.inf

    def settle_unasked(self, inputs: Tensor | None = None) -> None:
        """Accept the waiting points that the user's model was seen to get wrong, with no further query."""
        inputs = self.pending() if inputs is None else inputs
        inputs = inputs[(self.rank < self.distance)[inputs] & (self.proposal_class[inputs] >= 0)]
        self._record(inputs, self.proposal[inputs], self.rank[inputs], self.proposal_class[inputs], False)

    def recalled(self, inputs: Tensor) -> Verdict:
        """The model's verdict on these examples when they were found, without its scores."""
        fooled = self.block.goal[inputs].met(self.prediction[inputs])
        unknown = self.x.new_full((len(inputs), self.meter.reader.classes), torch.nan)
        return Verdict(unknown, self.prediction[inputs], fooled, fooled)

    def _settle_off_grid(self, inputs: Tensor, x: Tensor) -> None:
        for stretch in (self.off_boundary, *(each for each in STRETCHES if each > self.off_boundary)):
            failed = ~self.confirm(inputs, x, stretch) & (
                self.rank[inputs] * (1 + stretch) < self.distance[inputs]
            )
            inputs, x = inputs[failed], x[failed]
            if not len(inputs):
                return
        if self.labels_only:  # these did fool the model once, so let the final check rule
            self.settle_unasked(inputs[self.distance[inputs].isinf()])

    def _settle_on_grid(self, inputs: Tensor, x: Tensor) -> None:
        """Find the least multiple of each change that still fools once rounded."""
        largest = (x - self.block.origin[inputs]).abs().amax(1, keepdim=True).clamp_min(1e-12)
        visible = 0.5 * self.block.threat.space.level / largest  # below this, all rounds to nothing
        low, high = visible.clamp_min(0.8), torch.full_like(visible, math.inf)
        factor = (visible * 1.05).clamp_min(1.0)
        for turn in range(10):
            fooled = self.confirm(inputs, x, factor - 1)[:, None]
            low, high = torch.where(fooled, low, factor), torch.where(fooled, factor, high)
            factor = torch.where(high.isfinite(), (low + high) / 2, factor * (1 + 0.04 * 2**turn))
            going = (high > low * 1.004)[:, 0]
            inputs, x, low, high, factor = (each[going] for each in (inputs, x, low, high, factor))
            if not len(inputs):
                return
