"""Whether the kept records lie nearer to the training set than to other real records."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from epsball.core.table import Table
from epsball.privacy.records.values import as_matrix

MOST = 2000  # records of each kind
SHUFFLES = 999


@dataclass(frozen=True)
class Nearness:
    compared: int  # members, and as many others
    to_members: float  # the median distance to the nearest, in standard deviations of the columns
    to_others: float
    share: float  # of kept records whose nearest real record is a member
    p_value: float  # the chance of so large a share, were members like any other records


def nearness(kept: Tensor, members: Tensor, others: Tensor, table: Table | None, seed: int) -> Nearness:
    """Many kept records may share one neighbour, so the test shuffles which real records are members."""
    generator, count = np.random.default_rng([seed, 3]), min(len(members), len(others), MOST)
    parts = [
        each[generator.permutation(len(each))[:most].tolist()]
        for each, most in ((kept, MOST), (members, count), (others, count))
    ]
    values = torch.from_numpy(as_matrix(torch.cat([part.to(kept.dtype) for part in parts]), table))
    distances = torch.cdist(values[: -2 * count], values[-2 * count :])
    # Equal distances are shared, so that coarse data does not favour whichever set comes first.
    nearest = (distances <= distances.amin(1, keepdim=True) * (1 + 1e-5)).double()
    credit = (nearest / nearest.sum(1, keepdim=True)).mean(0).numpy()
    share = credit[:count].sum()
    chance = np.array([generator.permutation(credit)[:count].sum() for _ in range(SHUFFLES)])
    near, far = (float(half.amin(1).median()) for half in distances.split(count, 1))
    return Nearness(
        count, near, far, float(share), float(((chance >= share - 1e-12).sum() + 1) / (SHUFFLES + 1))
    )
