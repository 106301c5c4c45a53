"""Walking out from inputs, along adversarial and random directions, to see where the boundaries lie."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.core.goal import Goal
from epsball.core.landscape import Landscape
from epsball.core.losses import log_odds
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.outputs import predicted
from epsball.core.result import Outcome
from epsball.core.source import Batch
from epsball.engine.opening import forms
from epsball.engine.opening.subject import Subject
from epsball.models.generators import generator_for

HALVINGS, DEPTH = 10, 1e-5  # of the range from DEPTH to 1, in logarithms: a distance is good to 1%
PER_INPUT = 2 * HALVINGS + 3
FEWEST_INPUTS, MOST_INPUTS = 8, 200
FEWEST_POINTS, MOST_POINTS = 11, 61
LEAST_QUERIES = FEWEST_POINTS**2 + FEWEST_INPUTS * PER_INPUT
UNNOTICED = 2e10  # multiplications: a few tenths of a second on a CPU
SHARE = 0.1  # of the search's own passes, which may be spent in any case
SIDE = 241  # of the picture of the plane
CLASSES = 24  # the most that are interpolated


class Surveyor:
    """Measures one model around the inputs of one result. It has its own meter, so no count there moves."""

    def __init__(self, model: Model, outcome: Outcome, tick: Callable[[], None] | None = None) -> None:
        setup = self.setup = outcome.setup
        self.counts = setup.norm.startswith("l0")  # a count of changed values has no rays and no plane
        norm = "l2" if self.counts else setup.norm
        self.options = Options(norm=norm, bounds=tuple(setup.bounds), grid=False)
        first = Batch(torch.from_numpy(np.array(outcome.examples[:1])), None, outcome.samples.row[:1])
        self.subject = subject = Subject(model, outcome.card, self.options, first, None, look_twice=False)
        self.meter, self.space, self.norm = subject.meter, subject.threat.space, subject.threat.norm
        self.meter.tick = tick
        if self.meter.reader.kind == "labels":
            self.meter.reader.widen([setup.class_count])
        self.generator = generator_for(setup.seed, 0, model.device)
        products = subject.contact.survey.products
        self.budget = max(SHARE * int(outcome.samples.queries.sum()), UNNOTICED / (products or math.inf))

    @property
    def is_cheap(self) -> bool:
        return self.budget >= LEAST_QUERIES

    @property
    def sample_size(self) -> int:
        return int(np.clip(self.budget / 2 / PER_INPUT, FEWEST_INPUTS, MOST_INPUTS))

    def survey(self, rows: Tensor, examples: Tensor, at: np.ndarray) -> Landscape | None:
        """`examples` belong to the first of `rows`, and `at` gives their positions in the result.

        The plane goes through the one at the median distance. None if no input has a direction to go in.
        """
        x = self.space.encode(rows)
        change = torch.zeros_like(x)
        change[: len(examples)] = self.space.encode(examples) - x[: len(examples)]
        answer = predicted(self.logits(x))
        found = self.norm.size(change)
        if self.subject.access == "gradients" and bool((bare := found == 0).any()):
            change[bare] = self.uphill(x[bare], answer[bare].clamp_min(0))
        usable = (self.norm.size(change) > 0) & (answer >= 0)
        if not bool(usable[: len(at)].any()):
            return None
        at = at[usable[: len(at)].cpu().numpy()]
        x, answer, found, toward = x[usable], answer[usable], found[usable], self.unit(change[usable])
        aside = self.norm.random(x, self.generator)
        aside = self.unit(aside.sign() if self.norm.name == "linf" else aside)

        widest = self.norm.size((self.space.high - self.space.low).expand_as(x))
        broken = (found > 0) & (self.classes(x + found[:, None] * toward) != answer)
        adversarial = self.crossing(x, answer, toward, torch.where(broken, found, widest), broken)
        random = self.crossing(x, answer, aside, widest, torch.zeros_like(broken))

        choices = (broken if bool(broken[: len(at)].any()) else ~broken)[: len(at)].nonzero()[:, 0]
        one = int(choices[adversarial[choices].argsort()[len(choices) // 2]])
        example = float(found[one]) or math.nan
        radius = None if self.counts else self.setup.radius
        sizes = [radius or 0, float(found[one]), 0 if radius else float(adversarial[one])]
        reach = 2.5 * (max(filter(math.isfinite, sizes)) or float(widest[0]) / 10)
        across = aside[one]
        if self.norm.name == "l2" and self.space.values > 1:  # so that the ball is a circle
            across = self.unit(across - (across @ toward[one]) * toward[one])
        axes = torch.stack([toward[one], across])
        points = int(np.clip(math.sqrt(self.budget / 2), FEWEST_POINTS, MOST_POINTS)) | 1
        return Landscape(
            norm=self.norm.name,
            at=int(at[one]),
            regions=self.regions(x[one], axes, reach, points),
            points=points,
            reach=reach,
            example=example,
            answer=int(answer[one]),
            ball=np.zeros((0, 2)) if radius is None else self.outline(axes, radius),
            adversarial=adversarial.cpu().numpy(),
            random=random.cpu().numpy(),
            queries=self.meter.passes,
        )

    def unit(self, change: Tensor) -> Tensor:
        return change / self.norm.size(change)[..., None].clamp_min(1e-30)

    def clip(self, x: Tensor) -> Tensor:
        return x.clamp(self.space.low, self.space.high)

    def logits(self, x: Tensor) -> Tensor:
        return self.meter.logits(x.new_zeros(len(x), dtype=torch.long), self.clip(x))

    def classes(self, x: Tensor) -> Tensor:
        return predicted(self.logits(x))

    def uphill(self, x: Tensor, answer: Tensor) -> Tensor:
        lens = forms.choose(self.meter, self.subject.contact, self.options, 0, True, True).full
        inputs = torch.zeros_like(answer)
        gradient = self.meter.slope(inputs, x, lambda z, rows: log_odds(z, Goal(answer[rows])), lens, 0)[0]
        return self.norm.steepest(gradient.nan_to_num(0, 0, 0))

    def crossing(self, x: Tensor, answer: Tensor, direction: Tensor, high: Tensor, met: Tensor) -> Tensor:
        """Bisect each ray for a change of class, short of `high`. `met` marks those known to have one."""
        low = high * DEPTH
        for _ in range(HALVINGS):
            middle = (low * high).sqrt()
            crossed = self.classes(x + middle[:, None] * direction) != answer
            low, high, met = low.where(crossed, middle), middle.where(crossed, high), met | crossed
        return self.norm.size(self.clip(x + high[:, None] * direction) - x).masked_fill(~met, math.inf)

    def regions(self, x: Tensor, axes: Tensor, reach: float, points: int) -> np.ndarray:
        """Scores are smooth where classes are not, so a coarse grid of them gives fine boundaries."""
        steps = torch.linspace(-reach, reach, points, device=x.device)
        lines = [self.logits(x + steps[:, None] * axes[0] + height * axes[1]) for height in steps]
        scores = torch.stack([F.pad(line, (0, lines[-1].shape[1] - line.shape[1])) for line in lines])
        scores = (scores - scores.amax(-1, keepdim=True)).nan_to_num(0).clamp_min(-1e4)
        winners, wins = scores.argmax(-1).unique(return_counts=True)
        winners = winners[wins.argsort(descending=True, stable=True)[:CLASSES]]
        planes = scores[..., winners].permute(2, 0, 1)[None]
        fine = F.interpolate(planes, (SIDE, SIDE), mode="bilinear", align_corners=True)
        return winners[fine[0].argmax(0)].int().cpu().numpy()

    def outline(self, axes: Tensor, radius: float) -> np.ndarray:
        angles = torch.linspace(0, 2 * math.pi, 73, device=axes.device)
        ways = torch.stack([angles.cos(), angles.sin()], 1)
        return (ways * radius / self.norm.size(ways @ axes)[:, None]).cpu().numpy()
