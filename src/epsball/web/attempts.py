"""One attack on one picture: what a visitor may ask for, its limits, and the command that repeats it."""

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from epsball.api.searches import attack, audit
from epsball.attacks import METHODS
from epsball.core.errors import InputError, Interrupted
from epsball.core.options import check_choice
from epsball.core.protocols import ACCESS, Access
from epsball.core.result import Progress
from epsball.engine.borrowing import borrowed
from epsball.report.search.result import Result
from epsball.web.station import Picture, Station
from epsball.workflows.landscape import Surveyor

AUDIT = "audit"
NORMS = ("linf", "l2", "l1", "l0")
MOST_SECONDS = 60


def methods(access: Access) -> list[str]:
    usable = [name for name, each in METHODS.items() if ACCESS.index(each.access) <= ACCESS.index(access)]
    return [AUDIT, *usable]


def norms(method: str) -> list[str]:
    return [norm for norm in NORMS if method == AUDIT or norm in METHODS[method].norms]


def is_brief(method: str) -> bool:
    return method in METHODS and METHODS[method].horizon == 1


def warmed(station: Station) -> Station:
    """A model's first passes are several times as slow as later ones."""
    if station.pictures and station.opinion(station.pictures[0]).access == "gradients":
        attack(station.model, station.pictures[0].x[None], method="fgsm", eps="8/255")
    return station


@dataclass(frozen=True)
class Question:
    method: str
    norm: str
    radius: float | None  # under L∞, in levels of 255. Without one, the smallest change is sought.
    target: int | None

    def __post_init__(self) -> None:
        check_choice("The method", self.method, (AUDIT, *METHODS))
        check_choice("The norm", self.norm, norms(self.method))
        if self.target is not None and type(self.target) is not int:
            raise InputError("Choose the target from the list of classes.")

    @property
    def arguments(self) -> dict[str, Any]:
        eps = None if self.radius is None else f"{self.radius:g}{'/255' if self.norm == 'linf' else ''}"
        method = None if self.method == AUDIT else self.method
        given = {"method": method, "norm": self.norm, "eps": eps, "target": self.target}
        return {name: value for name, value in given.items() if value is not None}

    def command(self, station: Station, picture: Picture) -> str:
        flags = [word for name, value in self.arguments.items() for word in (f"--{name}", str(value))]
        job = AUDIT if self.method == AUDIT else "attack"
        return shlex.join(["epsball", job, station.spec, *picture.words, *flags, *station.options])


class Leash:
    """Ends a request when its visitor says so or its time is up, as Ctrl-C would."""

    def __init__(self) -> None:
        self.stopped, self.started = False, time.monotonic()

    def __call__(self) -> None:
        if self.stopped or time.monotonic() - self.started > MOST_SECONDS:
            raise KeyboardInterrupt

    @property
    def reason(self) -> str:
        return "Stopped" if self.stopped else f"Stopped at this page's limit of {MOST_SECONDS} seconds"


def attempt(
    station: Station, picture: Picture, question: Question, leash: Leash, show: Callable[[Progress], None]
) -> Result:
    """If it is stopped, what had been found by then."""

    def watch(event: Progress) -> None:
        if event.stage not in ("start", "verified"):
            show(event)
            leash()

    job: Any = audit if question.method == AUDIT else attack
    labels = None if picture.label is None else [picture.label]
    try:
        result = job(station.model, picture.x[None], labels, progress=watch, **question.arguments)
    except Interrupted as error:
        if (result := error.result) is None:
            raise InputError(f"{leash.reason}, with nothing found.") from None
    result.files = [picture.name]
    result.provenance.command = question.command(station, picture)
    return result


def survey(station: Station, picture: Picture, result: Result, leash: Leash, only_if_cheap: bool) -> None:
    """Adds the plane through `picture`, and distances over it and the station's other pictures."""
    others = [each.x for each in station.pictures if each is not picture and each.x.shape == picture.x.shape]
    try:
        with borrowed(station.model, 0):
            surveyor = Surveyor(station.model, result, leash)
            if surveyor.is_cheap or not only_if_cheap:
                rows = torch.stack([picture.x, *others][: surveyor.sample_size])
                result.landscape = surveyor.survey(rows, result.x, np.zeros(1, int))
    except KeyboardInterrupt:
        raise InputError(f"{leash.reason}, before the pictures were drawn.") from None
