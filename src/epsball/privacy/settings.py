"""The settings of a membership test."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from epsball.core.errors import InputError
from epsball.core.options import check_choice, whole_number
from epsball.core.result import Progress

SHADOW_DATA = ("records", "population", "noisy", "marginals", "synthesised")
MOST_SHADOWS = 1024


def share(name: str, value: object, example: str) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1
    ):
        raise InputError(f"{name} must be a share between 0 and 1, such as {example}, not {value!r}.")


@dataclass
class Settings:
    shadows: int = 16
    shadow_data: str = "records"
    noise: float | None = None
    train_size: int | None = None
    attack: str | None = None
    access: str | None = None
    queries: int | None = None
    fail_over: float | None = None
    show_records: bool = False
    workers: int | None = None
    cluster: str | None = None
    cache: str | os.PathLike[str] | None = None
    seed: int = 0
    low_accuracy: str = "warn"
    progress: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        self.seed = whole_number("seed", self.seed, 0)
        self.shadows = whole_number("shadows", self.shadows, 0)
        if self.shadows > MOST_SHADOWS:
            raise InputError(f"There can be at most {MOST_SHADOWS:,} shadows. Few tests gain from over 256.")
        for name, least in (("train_size", 2), ("queries", 1), ("workers", 1)):
            if getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name), least))
        self.shadow_data = "synthesised" if self.shadow_data == "synthesized" else self.shadow_data
        check_choice("shadow_data", self.shadow_data, SHADOW_DATA)
        check_choice("access", self.access or "scores", ("scores", "labels"))
        check_choice("low_accuracy", self.low_accuracy, ("warn", "stop", "ignore"))
        share("noise", self.noise, "0.1")
        share("fail_over", self.fail_over, "0.05")
        if self.noise is not None and self.shadow_data != "noisy":
            raise InputError("--noise is for shadows trained on noisy records. Add --shadow-data noisy.")

    @property
    def folder(self) -> Path | None:
        return None if self.cache is None else Path(self.cache).expanduser()

    def tell(self, stage: str, total: int) -> Callable[[float], None]:
        """A function that reports the share of a stage that is done."""

        def tick(done: float) -> None:
            if self.progress is not None:
                self.progress(Progress(stage, done * total, total, 0, 0))

        return tick
