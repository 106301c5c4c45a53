"""Records as plain numbers: in a model's units, as hashes, and as a matrix."""

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from torch import Tensor

from epsball.core.space import LEVELS, Layout
from epsball.core.table import Table

MOST_VALUES = 800
MOST_LEVELS = 30  # of a category, each with a column of its own


def as_floats(rows: Tensor) -> Tensor:
    """In the units that a model takes."""
    if rows.dtype == torch.uint8:
        return rows / LEVELS
    return rows if rows.is_floating_point() else rows.float()


def row_hashes(x: Tensor) -> np.ndarray:
    """Equal for equal values, whatever their type."""
    parts = (as_floats(part.detach().cpu()).flatten(1).float() for part in x.split(1024))
    flat = (part.nan_to_num(torch.inf).contiguous() + 0.0 for part in parts)  # -0 is 0
    return np.array([xxhash.xxh3_64_intdigest(row) for part in flat for row in part.numpy()], np.uint64)


def as_matrix(x: Tensor, table: Table | None) -> np.ndarray:
    """Records as a moderate number of standardised columns, for models that know nothing of their format."""
    if table is not None:
        parts = []
        for column, cells in zip(table.columns, x.T, strict=True):
            if column.categories is None:
                parts.append(cells.nan_to_num(column.middle)[:, None] - column.middle)
            else:
                codes = cells.nan_to_num(-1).long() + 1
                parts.append(codes[:, None] == codes.bincount().argsort(descending=True)[:MOST_LEVELS])
        values = torch.cat([part.float() for part in parts], 1)
    else:
        values = torch.cat([shrunk(as_floats(part).float()) for part in x.split(256)])
    spread = values.std(0, correction=0)
    # The pixels of an image share a unit, and one that barely varies must not be blown up.
    spread += 1e-12 + (0.1 * spread.mean() if x.ndim > 2 else 0)
    return ((values - values.mean(0)) / spread).numpy()


def shrunk(x: Tensor) -> Tensor:
    images = Layout.of(tuple(x.shape[1:])).to_space(x)
    if x[0].numel() <= MOST_VALUES:
        return x.flatten(1)
    if images.ndim == 4 and images.shape[1] <= 4:
        return F.adaptive_avg_pool2d(images, int((MOST_VALUES / images.shape[1]) ** 0.5)).flatten(1)
    return F.adaptive_avg_pool1d(x.flatten(1), MOST_VALUES)
