"""`explain`: the pictures of why the attacks work."""

from typing import Any

import numpy as np
import torch

from epsball.core.errors import InputError
from epsball.core.source import joined
from epsball.data import open_data
from epsball.engine.borrowing import borrowed
from epsball.models.load import load_as_recorded
from epsball.report.search.result import Result
from epsball.workflows.landscape import Surveyor


def obstacle(result: Result) -> str | None:
    """Why a result can have no such pictures."""
    setup = result.setup
    if result.card.preprocessing.full_size:
        return "they need inputs of one size, so leave out --full-size"
    if setup.table or setup.constrained:
        return "a random direction would leave what a table or a mask allows"
    if setup.query_limit is not None:
        return f"they would take queries beyond the limit of {setup.query_limit:,} an input"
    return None


def explain(result: Result, model: Any, x: Any, *, only_if_cheap: bool = False) -> Result:
    """Add to `result` the pictures of why the attacks work, for its report and its notebook display.

    They show the model's decision regions around one input, and how far the boundary is along adversarial
    and random directions. Their queries are in `result.landscape.queries`, and in no other count.

    Args:
        result: Of `audit` or `attack`. It is changed in place, and returned.
        model, x: As they were given to that job.
        only_if_cheap: Leave `result` as it is, unless the pictures cost next to nothing or at most a tenth
            of the search's own queries.
    """
    if why := obstacle(result):
        if only_if_cheap:
            return result
        raise InputError(f"This run cannot have the pictures of why attacks work: {why}.")
    opened = load_as_recorded(model, result.card)
    if opened.queries is not None:
        raise InputError("The pictures of why attacks work need a model that runs here, not on a server.")
    with borrowed(opened, result.setup.seed):
        surveyor = Surveyor(opened, result)
        if (only_if_cheap and not surveyor.is_cheap) or not result.attacked.any():
            return result
        attacked = np.random.default_rng(result.setup.seed).permutation(np.flatnonzero(result.attacked))
        at = np.sort(attacked[: surveyor.sample_size])
        source = open_data(x, card=opened.card, rows=result.samples.row[at].tolist())
        rows = joined(list(source.batches())).x
        if rows.shape[1:] != result.examples.shape[1:] or not all(
            np.array_equal(rows[place].double().cpu(), result.originals[position])
            for place, position in enumerate(at.tolist())
            if position in result.originals
        ):
            raise InputError(
                "These are not the inputs of that result. Give the same data, in the same order."
            )
        result.landscape = surveyor.survey(rows, torch.from_numpy(result.examples[at]), at)
    return result
