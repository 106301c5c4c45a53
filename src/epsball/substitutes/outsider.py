"""What the outsider has, and what it may spend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.core.options import check_choice, whole_number
from epsball.core.source import Source
from epsball.substitutes.recipes import RECIPES
from epsball.substitutes.student import Student

FEWEST_QUERIES = 20


@dataclass(frozen=True)
class Outsider:
    substitutes: Sequence[Model] = ()
    labelled: Source | None = None
    pool: Source | None = None
    seeds: Source | None = None
    queries: int | None = None  # in all, beyond each input's clean and final check
    recipe: str = "boundary"
    architecture: Any = None
    steps: int | None = None
    student: Student | None = None  # a copy that is trained already

    def __post_init__(self) -> None:
        check_choice("recipe", self.recipe, RECIPES)
        if self.steps is not None:
            whole_number("steps", self.steps, 1)
        if self.queries is not None:
            whole_number("queries", self.queries, FEWEST_QUERIES if self.asks else 0)
        if not (self.substitutes or self.trains or self.student):
            raise InputError(
                "Say what the outsider has: ready models (--substitute), labelled data (--labelled), "
                "unlabelled inputs (--pool) or a few to grow from (--seeds)."
            )
        if self.asks and self.queries is None:
            raise InputError("The target has to label seeds or a pool. Set a budget, such as --queries 2000.")
        if self.architecture is not None and not self.trains:
            raise InputError(
                "There is no data to train the architecture on. Add --seeds, --pool or --labelled."
            )
        if self.recipe != "boundary" and not self.asks:
            raise InputError(
                "A recipe spends queries on seeds or a pool. Add --seeds or --pool, or leave it out."
            )

    @property
    def asks(self) -> bool:
        return self.seeds is not None or self.pool is not None

    @property
    def trains(self) -> bool:
        return self.asks or self.labelled is not None
