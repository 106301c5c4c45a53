"""`transfer` and `extract`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from epsball.api.keywords import check_keywords
from epsball.api.searches import SHARED, _open, _options
from epsball.core.errors import Incomplete, InputError, Interrupted
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.source import Batch, Source
from epsball.data import open_data
from epsball.models.load import load_model
from epsball.models.loading import code
from epsball.report.substitutes.extraction import Extraction
from epsball.report.substitutes.transfer import TransferResult
from epsball.substitutes import Outsider, extraction_job, transfer_job

OPTIONS = SHARED - {"eps", "norm", "queries", "checkpoint", "resume"}
POOL_PER_QUERY = 8  # rows that are read, of a larger pool
HELD_OUT = 1000  # at most, where an extraction must split its data


def transfer(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    eps: float | str,
    norm: str = "linf",
    substitutes: Any = None,
    labelled: Any = None,
    pool: Any = None,
    seeds: Any = None,
    queries: int | None = None,
    recipe: str = "boundary",
    architecture: Any = None,
    steps: int | None = None,
    **options: Any,
) -> TransferResult:
    """How often do examples made on another model fool `model`? It sees each example once.

    Say what the outsider has, in any combination. Data is of any kind that `x` may be.

    Args:
        substitutes: A ready model with gradients and the same classes, or a list of them.
        labelled: Data with labels, such as `(x, y)`, to train a copy on without asking the target.
        pool: Unlabelled inputs, of which the target labels those that teach most.
        seeds: A few inputs, which the target labels, and from which more are made.
        queries: A hard limit on all queries, beyond one clean and one final check for each input.
        recipe: How to spend them: "boundary", "papernot" (the 2017 Jacobian recipe) or "knockoff".
        architecture: Of the copy: a module to start from, or a function of (shape, classes) that makes one.
        steps: Gradient steps for each example.
        **options: Those of `audit`, such as `target`, `access`, `bounds`, `label` and `seed`.
    """
    shared = _checked("transfer", eps, norm, options, OPTIONS)
    opened, source = _open(model, x, y, shared, options)
    given = [] if substitutes is None else substitutes
    ready = [
        load_model(each, device=opened.device)
        for each in (given if isinstance(given, list | tuple) else [given])
    ]
    data = _held(opened, source, shared, options, queries, labelled=labelled, pool=pool, seeds=seeds)
    outsider = Outsider(
        ready, **data, queries=queries, recipe=recipe, architecture=_built(architecture), steps=steps
    )
    try:
        return TransferResult.of(*transfer_job(opened, source, shared, outsider))
    except (Interrupted, Incomplete) as error:
        error.result = error.result and TransferResult.of(*error.result)
        raise


def extract(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    queries: int,
    pool: Any = None,
    seeds: Any = None,
    labelled: Any = None,
    recipe: str = "boundary",
    architecture: Any = None,
    **options: Any,
) -> Extraction:
    """Train a copy of `model` from its answers, and measure how well the two agree on `x`.

    The copy never sees `x`. Without seeds, a pool or labelled data, a fifth of `x` is kept for measuring and
    the rest is the pool. `queries` is a hard limit, beyond one query for each input that is measured.
    The other arguments are those of `transfer`.
    """
    shared = _checked("extract", None, "linf", options, OPTIONS - {"target", "mask", "only"})
    opened, source = _open(model, x, y, shared, options)
    data = _held(opened, source, shared, options, queries, labelled=labelled, pool=pool, seeds=seeds)
    if not data:
        if source.size is None or source.size < 10:
            raise InputError("Give 10 or more inputs that can be read twice, or add --seeds or --pool.")
        rows = np.concatenate([batch.rows for batch in source.batches()])
        rows, kept = np.random.default_rng(shared.seed).permutation(rows), min(HELD_OUT, source.size // 5)
        source, data["pool"] = (
            _open(
                opened,
                x,
                y,
                shared,
                options | {"rows": np.sort(part).tolist(), "limit": None, "threshold": None},
            )[1]
            for part in (rows[:kept], rows[kept:][: _most_of_pool(queries)])
        )
    outsider = Outsider(**data, queries=queries, recipe=recipe, architecture=_built(architecture))
    return Extraction.of(*extraction_job(opened, source, shared, outsider))


def _checked(job: str, eps: Any, norm: str, options: dict[str, Any], known: set[str]) -> Options:
    check_keywords(job, options, known)
    return _options(eps, norm, options)


def _most_of_pool(queries: Any) -> int | None:
    return POOL_PER_QUERY * queries if isinstance(queries, int) and queries > 0 else None


def _held(
    model: Model, source: Source, shared: Options, options: dict[str, Any], queries: Any, **data: Any
) -> dict[str, Any]:
    """The outsider's data, read as the inputs were."""
    card, held = replace(model.card, classes=model.card.classes or source.classes), {}
    for name, x in data.items():
        if x is None:
            continue
        reading: dict[str, Any] = {
            "card": card,
            "seed": shared.seed,
            "limit": _most_of_pool(queries) if name == "pool" else None,
        }
        try:
            if source.records is None:
                held[name] = open_data(x, **reading)
            else:
                held[name] = _table(x, model, source, reading, name == "labelled")
        except InputError as error:
            raise InputError(f"In --{name}: {error}") from error
    return held


def _table(x: Any, model: Model, source: Source, reading: dict[str, Any], needs_labels: bool) -> Source:
    from epsball.data.tables.opening import cells_like  # pandas, which a job on images need not import

    assert source.records is not None
    table = source.records.table
    x, y = x if isinstance(x, tuple) else (x, None)
    ignored = {"ignore": table.constraints["ignore"]} if "ignore" in table.constraints else {}
    with suppress(*([] if needs_labels else [InputError])):  # seeds and a pool may lack the label's column
        found = open_data(
            x, y, **reading, model=model, label=table.label if y is None else None, constraints=ignored
        )
        if needs_labels or (
            found.records is not None and len(found.records.table.columns) == len(table.columns)
        ):
            return found
    cells = cells_like(x, source, model)

    def batches() -> Iterator[Batch]:
        yield Batch(cells, None, np.arange(len(cells)))

    return Source("a table", batches, len(cells), True)


def _built(architecture: Any) -> Any:
    """A name stands for what it names, and a loaded model for its module."""
    if isinstance(architecture, str):
        architecture = (
            load_model(architecture) if architecture.startswith(("timm:", "hf:")) else code.find(architecture)
        )
    return getattr(architecture, "module", architecture) if isinstance(architecture, Model) else architecture
