"""What the chain settles before its first query: the shares of the budget, and the inputs' format."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.source import Batch, Source
from epsball.engine.opening import intake
from epsball.engine.opening.contact import ROWS
from epsball.privacy.answers.accuracy import SAMPLE
from epsball.privacy.records.formats import Format
from epsball.workflows.chain.nearness import MOST

QUERIES = 140_000  # in all, by default
NOISE = 1000  # inputs on which random changes are tried
LEAST = 1000  # queries for the synthesis
MOST_VALUES = 2**27  # of the random records, which are held in memory


class Budget(NamedTuple):
    limit: int
    each: int  # for the synthesis, and again for its control


def budget_for(model: Model, queries: int | None, inputs: int, members: int, values: int) -> Budget:
    # Three substitutes take a clean and a final check of each input.
    aside = 6 * inputs + min(inputs, NOISE) + SAMPLE + 2 * min(members, MOST) + 24 * ROWS
    limit = min(queries or max(QUERIES, 2 * aside), getattr(model, "total", 2**62))
    if limit < aside + 2 * LEAST:
        raise InputError(
            f"The chain needs at least {aside + 2 * LEAST:,} queries for {inputs:,} inputs, and the limit is "
            f"{limit:,}. Raise it, or take fewer inputs with --limit."
        )
    return Budget(limit, min((limit - aside) // 2, max(LEAST, MOST_VALUES // values)))


def format_of(data: Batch, source: Source, options: Options) -> Format:
    """An array's range is its bounds, since a few rows may not show all that a column can hold."""
    form = Format.of(data.x.cpu(), None if source.records is None else source.records.table)
    if source.records is not None or data.x.dtype == torch.uint8:
        return form
    ends = [
        torch.tensor(np.array(end, float)).expand(form.shape).flatten()
        for end in intake.stated_bounds(options.bounds)
    ]
    low, high = (
        torch.where(end.isfinite(), end.to(own), own)
        for end, own in zip(ends, (form.low, form.high), strict=True)
    )
    return replace(form, low=low, high=high)
