"""The search that copies the target, and measures each stage of the copy on the job's inputs."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from epsball.core.protocols import Stop
from epsball.core.space import Space
from epsball.core.table_space import TableSpace
from epsball.engine.searching.oracle import BlockOracle
from epsball.engine.searching.search import Search
from epsball.engine.tables import TableMeter
from epsball.models.generators import generator_for
from epsball.substitutes import networks
from epsball.substitutes.course import Course, Purpose
from epsball.substitutes.domain import category_counts, row_shape
from epsball.substitutes.evidence import Evidence, Stage
from epsball.substitutes.holdings import check_labels, gather
from epsball.substitutes.outsider import Outsider
from epsball.substitutes.recipes import RECIPES, unstated
from epsball.substitutes.student import WHOLE, Student
from epsball.substitutes.teacher import Teacher

OWN_STREAM = 2**31  # of random numbers; no block has this number
RETRIES = 0.03  # of a server's budget, kept for final checks that must be sent again


class Copying(Search):
    """On its own it attacks nothing, and is an extraction."""

    stop: Stop = "strongest"
    passes = 1.0
    gradients = False

    def __init__(self, outsider: Outsider, seed: int, report: Callable[[str, float, int], None]) -> None:
        """`report` hears of the stage, the inputs' worth of work done, and the queries spent."""
        super().__init__()
        self.outsider, self.seed, self.report = outsider, seed, report
        self.evidence = Evidence(outsider.queries, outsider.recipe, {}, len(outsider.substitutes))
        self.student = outsider.student
        self.teacher: Teacher | None = None
        self.stages: list[tuple[int, nn.Module]] = []
        self.pattern: Tensor | None = None
        self.probes = 0  # queries that first contact took beyond the clean checks
        self.repeats = 0  # inputs that are also among the outsider's rows

    def prepare(self, space: Space, classes: int | None) -> None:
        """All that can be checked without the target."""
        outsider = self.outsider
        self.held = held = gather(outsider, space, classes)
        self.evidence.held = {name: len(getattr(held, name)) for name in ("seeds", "pool", "labelled")}
        if not outsider.trains:
            return
        default = networks.default_network
        if outsider.recipe == "papernot":  # as in its authors' tutorial
            default = partial(networks.perceptron, width=200, kink=nn.ReLU)
        self.student = Student(
            torch.cat(held[:3]),
            row_shape(space),
            category_counts(space.table if isinstance(space, TableSpace) else None),
            outsider.architecture,
            generator_for(self.seed, OWN_STREAM, space.low.device),
            default,
        )
        self.student.fit_classes(classes or 2, exact=classes is not None)
        self.known = {fingerprint for rows in held[:3] for fingerprint in fingerprints(rows)}

    def aside(self, spare: int) -> int:
        """How many of the `spare` queries are not for training."""
        return 0

    def run(self, ask: BlockOracle) -> None:
        if self.teacher is None:
            self.teacher = Teacher(ask.meter)
            self.begin(ask, self.teacher)
        if self.student is None or not self.stages:
            return
        rows = ask.meter.anchor.cells if isinstance(ask.meter, TableMeter) else ask.block.origin
        unseen = torch.tensor([each not in self.known for each in fingerprints(rows)], device=rows.device)
        self.repeats += int((~unseen).sum())
        if self.repeats:
            text = (
                f"The outsider's data holds {self.repeats:,} of the inputs. They are left out of the "
                "agreement, but may be easier to attack than new ones."
            )
            self.note("seen-inputs", text, warning=float(unseen.float().mean()) < 0.8)
        for stage, (_, copy) in zip(self.evidence.curve, self.stages, strict=True):
            classes = self.student.logits(rows, copy).argmax(1)
            stage.agreement.count((classes == ask.block.prediction)[unseen])
            stage.accuracy.count((classes == ask.block.goal.label)[unseen])

    def begin(self, ask: BlockOracle, teacher: Teacher) -> None:
        outsider, held, student, threat = self.outsider, self.held, self.student, ask.block.threat
        budget = max(0, (outsider.queries or 0) - self.probes)
        if ask.meter.model.queries is not None:
            budget -= min(int(RETRIES * budget), max(0, budget - len(held.seeds)))
        self.budget = budget
        budget -= self.aside(max(0, budget - len(held.seeds)))
        if student is None or not outsider.trains:
            return
        student.fit_classes(teacher.classes, exact=not teacher.labels_only)
        purpose: Purpose = "examples" if ask.block.goal.targeted or outsider.substitutes else "any mistake"
        if threat.eps is None:
            threat, purpose = unstated(threat), "agreement"
        course = Course(
            teacher, student, threat, purpose, budget,
            lambda: self.report("training the copy", 0, teacher.spent),
        )  # fmt: skip
        if len(held.labels):
            check_labels(held.labels, None if teacher.labels_only else teacher.classes)
            course.add(held.labelled, F.one_hot(held.labels).float())
        if outsider.asks:
            RECIPES[outsider.recipe](course, held.seeds, held.pool)
        else:
            course.learn(WHOLE)
        self.pattern = course.pattern
        self.stages = list(dict(course.stages).items())
        self.evidence.curve = [Stage(queries) for queries, _ in self.stages]
        self.evidence.training_queries, self.evidence.network = teacher.spent, described(student)


def fingerprints(rows: Tensor) -> list[int]:
    return [hash(row.tobytes()) for row in rows.float().nan_to_num(-1e30).cpu().numpy()]


def described(student: Student) -> str:
    body = student.copy.body
    convolves = any(isinstance(layer, nn.Conv1d | nn.Conv2d) for layer in body.modules())
    kind = "a convolutional" if convolves else "a fully connected"
    weights = sum(each.numel() for each in body.parameters())
    return f"{'your own' if student.own else kind} network of {weights:,} weights"
