"""A table in the engine: attacks move points, and the model only ever sees valid records."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from epsball.core import norms
from epsball.core.errors import InputError, ModelError
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.result import Finding
from epsball.core.table import Table
from epsball.core.table_space import Anchor, TableSpace
from epsball.core.threat import Threat
from epsball.engine.judge import Verdict
from epsball.engine.meter import Meter
from epsball.engine.searching.ledger import Ledger
from epsball.models.frames import TableReader
from epsball.models.torch import TorchModel
from epsball.models.wording import cause, some


def table_threat(table: Table, options: Options, device: torch.device) -> Threat:
    if options.bounds is not None or options.grid or options.norm == "l0-pixels":
        raise InputError(
            "bounds, grid and l0-pixels are for images and arrays. A table's ranges go in --constraints, "
            'as in bounds = {"*" = [0, 1]}.'
        )
    threat = Threat(TableSpace.of(table, device), norms.named(options.norm), options.eps)
    if not threat.space.values:
        raise InputError("The constraints hold every column fixed. Leave at least one free to change.")
    if reach(threat) == 0:
        raise InputError(f"Under L0, eps counts cells, and {options.eps:g} allows none. Use 1 or more.")
    if (least := float(threat.space.steps.min())) > reach(threat) * (1 + 1e-6):
        raise InputError(
            f"eps={options.eps:g} allows no change: this table has only whole numbers and categories, whose "
            f"smallest step is {least:.4g}. Use a larger radius, or count changed cells with --norm l0."
        )
    return threat


def reach(threat: Threat) -> float:
    """The most that one value can move within the radius."""
    return math.inf if isinstance(threat.norm, norms.L0) and threat.radius else threat.radius


def out_of_reach(threat: Threat) -> Iterator[Finding]:
    space = threat.space
    assert isinstance(space, TableSpace)
    stuck = [
        at for at, step in zip(space.numbers, space.steps, strict=False) if step > reach(threat) * (1 + 1e-6)
    ]
    stuck += [at for each in space.choices for at in each.columns if reach(threat) < 1]
    if stuck:
        names = some(space.table.columns[at].name for at in sorted(stuck))
        yield Finding(
            "out-of-reach",
            f"The radius is too small for one whole step, or another category, in these columns: {names}. "
            "To let them change, raise it or use L0.",
        )


class TableMeter(Meter):
    """`hold` sets the rows that each input's points are read against."""

    space: TableSpace

    def __init__(self, model: Model, threat: Threat, limit: int | None) -> None:
        super().__init__(model, threat.space, limit)
        self.reach = reach(threat)
        self.dtype = torch.float64 if isinstance(model, TableReader | TorchModel) else torch.float32
        words = [
            each.name
            for each in self.space.table.columns
            if any(isinstance(kind, str) for kind in each.categories or ()) and each.dtype != "category"
        ]
        if words and not isinstance(model, TableReader):
            raise InputError(
                f"The model takes numbers, and the columns {some(words)} hold text. "
                "Name the label with --label, "
                "list other columns under `ignore` in --constraints, or give a "
                "function that takes a data frame."
            )

    def hold(self, cells: Tensor) -> Anchor:
        self.anchor = Anchor(self.space, cells, self.reach)
        return self.anchor

    @contextmanager
    def showing(self, inputs: Tensor, cells: Tensor) -> Iterator[Tensor]:
        """Points at which the model gets these very cells, for these inputs."""
        held = self.anchor
        try:
            yield self.hold(held.cells.index_copy(0, inputs, cells.to(held.cells))).origin[inputs]
        finally:
            self.anchor = held

    def call(
        self, inputs: Tensor, x: Tensor, through: Callable[[Tensor], Tensor] | None = None, keep: int = 0
    ) -> Tensor:
        model = through or self.model
        try:
            return super().call(
                inputs, x, lambda x: model(self.anchor.records(inputs, x).to(self.dtype)), keep
            )
        except ModelError as error:
            names = [each.name for each in self.space.table.columns]
            raise ModelError(
                f"The model raised {cause(error.__cause__ or error)}\nIt was given {len(names)} columns: "
                f"{some(names, 8)}. Name the label with --label, and list columns "
                "that the model does not take "
                "under `ignore` in --constraints."
            ) from error.__cause__


class TableLedger(Ledger):
    """Ranks each point by the distance of its record, since part of a step changes nothing."""

    def offer(
        self, inputs: Tensor, x: Tensor, distance: Tensor, margin: Tensor, verdict: Verdict | None
    ) -> None:
        ball = self.block.runs(inputs).ball
        x = self.block.threat.snap(ball, x)
        super().offer(inputs, x, ball.distance(x), margin, verdict)
