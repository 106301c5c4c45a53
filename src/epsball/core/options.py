"""The settings that every job shares."""

import functools
import math
import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from epsball.core.errors import InputError
from epsball.core.norms import canonical
from epsball.core.protocols import ACCESS, Access
from epsball.core.result import Progress


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. Choose one of {', '.join(choices)}.")


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def radius(value: Any) -> float:
    try:
        eps = functools.reduce(
            operator.truediv, map(float, value.split("/", 1) if isinstance(value, str) else [value])
        )
    except ValueError, TypeError, ZeroDivisionError:
        eps = math.nan
    if not 0 < eps < math.inf:
        raise InputError(
            f"eps must be one positive number, such as 8/255, not {value!r}. "
            "Leave it out to search for the smallest perturbation."
        )
    return eps


@dataclass
class Options:
    eps: float | None = None
    norm: str = "linf"
    target: Any = None
    access: Access | None = None
    queries: int | None = None
    bounds: tuple[Any, Any] | None = None
    grid: bool | None = None
    seed: int = 0
    precision: str = "auto"
    batch_size: int | None = None
    low_accuracy: str = "warn"
    progress: Callable[[Progress], None] | None = None
    mask: Any = None
    checkpoint: Any = None  # a folder, in which each finished block is kept
    resume: bool = False
    workers: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        self.norm = canonical(self.norm)
        self.eps = None if self.eps is None else radius(self.eps)
        self.seed = whole_number("seed", self.seed, 0)
        if self.queries is not None:
            self.queries = whole_number(
                "queries (one clean check, one try, one final check)", self.queries, 3
            )
        if self.batch_size is not None:
            self.batch_size = whole_number("batch_size", self.batch_size, 1)
        if self.workers is not None:
            self.workers = whole_number("workers", self.workers, 1)
        if self.access is not None:
            check_choice("access", self.access, ACCESS)
        if self.resume and self.checkpoint is None:
            raise InputError("resume needs the folder that the run saved its progress in, as checkpoint=.")
        check_choice("precision", self.precision, ("auto", "float32", "bfloat16"))
        check_choice("low_accuracy", self.low_accuracy, ("warn", "stop", "ignore"))
