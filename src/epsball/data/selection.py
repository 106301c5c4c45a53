"""Which rows to read: `rows`, `only` and `limit`."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.data.labels import rows_of_class
from epsball.data.row_lists import FORMS, file_index, parse_rows, row_of
from epsball.models.wording import some


class Selection:
    def __init__(self, limit: int | None, rows: Any, seed: int, only: Any = None) -> None:
        if limit is not None and (not isinstance(limit, Integral) or limit < 1):
            raise InputError(f"--limit must be a whole number of inputs, 1 or more, not {limit!r}.")
        self.limit = limit
        self.rows = None if rows is None else parse_rows(rows)
        self.seed, self.only = seed, only
        self.number: int | None = None  # of the class `only`, once rows have been picked

    @property
    def everything(self) -> bool:
        return self.rows is None and self.limit is None and self.only is None

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed % 2**64)

    def pick(
        self,
        size: int,
        labels: Tensor | None = None,
        card: Card | None = None,
        files: Sequence[str] | None = None,
    ) -> np.ndarray:
        """The chosen rows' numbers, of data with `size` rows. `labels` and `card` are needed for `only`."""
        chosen = self.among(size, files)
        if self.only is not None:
            assert card is not None
            self.number, chosen = rows_of_class(self.only, labels, card, chosen)
        if self.limit is None or self.limit >= len(chosen):
            return chosen
        return chosen[np.sort(self.generator().choice(len(chosen), self.limit, replace=False))]

    def among(self, size: int, files: Sequence[str] | None = None) -> np.ndarray:
        """What `rows` leaves to pick from."""
        if size == 0:
            raise InputError("The data has no rows. Give at least one input.")
        if isinstance(self.rows, slice):
            chosen = np.arange(*self.rows.indices(size))
        else:
            chosen = np.arange(size) if self.rows is None else self.listed(size, files)
        if len(chosen) == 0:
            raise InputError(f"--rows picks none of the {size:,} rows. {FORMS}")
        return chosen

    def listed(self, size: int | None, files: Sequence[str] | None = None) -> np.ndarray:
        """The rows that were listed one by one, each once."""
        assert isinstance(self.rows, list)
        if self.rows and all(isinstance(entry, bool) for entry in self.rows):
            if size is not None and len(self.rows) != size:
                raise InputError(
                    f"The mask in rows has {len(self.rows):,} entries. Give one per row: {size:,}."
                )
            return np.flatnonzero(self.rows)
        index = file_index(files) if files and any(isinstance(entry, str) for entry in self.rows) else {}
        numbers = [
            entry if isinstance(entry, int) else row_of(entry, files or (), index) for entry in self.rows
        ]
        if outside := [n for n in numbers if not (0 <= n < 2**62 if size is None else -size <= n < size)]:
            span = "from 0" if size is None else f"from 0 to {size - 1}"
            raise InputError(f"--rows asks for {some(outside)}, but the rows count {span}. Correct the list.")
        return np.array(list(dict.fromkeys(n % size if size else n for n in numbers)), dtype=np.int64)
