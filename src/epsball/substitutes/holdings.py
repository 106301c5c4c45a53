"""The outsider's data as rows like the inputs, checked before the target is asked anything."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.source import Source
from epsball.core.space import Layout, Space
from epsball.core.table import Table
from epsball.core.table_space import TableSpace
from epsball.engine.opening import intake
from epsball.engine.opening.contact import ROWS
from epsball.models.text import class_text
from epsball.substitutes.domain import row_shape
from epsball.substitutes.outsider import Outsider

MOST_VALUES = 2**29  # of the rows to train on, which are held in memory: 2 GiB


class Held(NamedTuple):
    """The outsider's data as rows. What it lacks is empty."""

    seeds: Tensor
    pool: Tensor
    labelled: Tensor
    labels: Tensor


def gather(outsider: Outsider, space: Space, classes: int | None) -> Held:
    """`classes` is the target's count, where its names tell."""
    (seeds, seed_labels), (pool, _), (labelled, labels) = (
        _rows(name, getattr(outsider, name), space) for name in ("seeds", "pool", "labelled")
    )
    if outsider.labelled is not None and not len(labels):
        raise InputError(
            "The labelled data has no labels. Add them, or give it as --pool for the target to label."
        )
    check_labels(labels, classes)
    known = torch.cat([seed_labels, labels])
    rows = len(seeds) + len(pool) + len(labelled)
    if outsider.trains and (rows < 2 or (len(known) == rows and len(known.unique()) < 2)):
        what = "seeds" if len(seeds) else "rows to train on"
        raise InputError(
            f"The {what} are all of one class, so there is no boundary to learn. Add some of another."
        )
    if outsider.asks and (budget := outsider.queries or 0) < len(seeds) + ROWS:
        raise InputError(
            f"{budget:,} queries are too few to label {len(seeds):,} seeds and grow them. Allow "
            f"{2 * len(seeds) + ROWS:,} or more, or give the rows as --pool, of which only some are labelled."
        )
    if outsider.asks and (outsider.queries or 0) * seeds.shape[1] > MOST_VALUES:
        raise InputError(
            f"That many queries would take over 2 GiB. Allow at most {MOST_VALUES // seeds.shape[1]:,}."
        )
    return Held(seeds, pool, labelled, labels)


def check_labels(labels: Tensor, classes: int | None) -> None:
    if classes and len(labels) and (most := int(labels.max())) >= classes:
        raise InputError(f"The labelled data has a class {most}, and the target has only {classes} classes.")


def _rows(name: str, source: Source | None, space: Space) -> tuple[Tensor, Tensor]:
    device, shape = space.low.device, row_shape(space)
    is_table = isinstance(space, TableSpace)
    rows = [torch.zeros(0, shape[0] if is_table else space.values, device=device)]
    labels = [torch.zeros(0, dtype=torch.long, device=device)]
    for batch in () if source is None else intake.blocks(source):
        assert source is not None
        layout, kept = Layout.AS_IS if is_table else Layout.of(tuple(batch.x.shape[1:])), slice(None)
        if (found := tuple(layout.to_space(batch.x).shape[1:])) != shape:
            raise InputError(
                f"The rows of --{name} have the shape {found}, and the inputs {shape}. Make them alike."
            )
        if isinstance(space, TableSpace):
            x, kept = _recoded(batch.x.double(), source, space.table)
        else:
            try:
                own = intake.space_for(batch.x, _bounds(space, layout), None, device)
                x = intake.encoded(own, batch)
            except InputError as error:
                raise InputError(f"In --{name}: {error}") from error
        rows.append(x[kept].to(device))
        labels += [] if batch.y is None else [batch.y[kept].to(device)]
        if sum(each.numel() for each in rows) > MOST_VALUES:
            raise InputError(f"--{name} would take over 2 GiB in memory. Give fewer rows.")
    return torch.cat(rows), torch.cat(labels)


def _bounds(space: Space, layout: Layout) -> list[Tensor]:
    """The inputs' bounds, for rows that may be stored another way."""
    ends = space.low, space.high
    return [end if end.numel() == 1 else layout.from_space(end.view(1, *space.shape))[0] for end in ends]


def _recoded(cells: Tensor, source: Source, table: Table) -> tuple[Tensor, Any]:
    """Another table's cells in this one's order and codes, and which rows hold no category new to it."""
    if source.records is None:
        return cells, slice(None)
    theirs = source.records.table.columns
    names = [each.name for each in theirs]
    if all(each.name in names for each in table.columns):
        order = [names.index(each.name) for each in table.columns]
        cells, theirs = cells[:, order], [theirs[at] for at in order]
    elif source.records.table.header and table.header:
        raise InputError(f"{source.name} has other columns than the inputs. Give both the same.")
    coded = cells.clone()
    for at, (own, other) in enumerate(zip(table.columns, theirs, strict=True)):
        if own.categories is None and other.categories is not None:
            raise InputError(
                f"The column {other.name!r} of {source.name} holds text, and the inputs' holds numbers."
            )
        if own.categories is not None:
            codes = {class_text(kind): code for code, kind in enumerate(own.categories)}
            coded[:, at] = cells.new_tensor(
                [codes.get(class_text(each), torch.nan) for each in other.values(cells[:, at].numpy())]
            )
    return coded, (coded.isnan() == cells.isnan()).all(1)
