"""Data for training: read once, checked, and split so that nothing held out is trained on."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import xxhash
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.source import Batch
from epsball.engine.opening.subject import Subject

MOST_TESTED, MOST_VALIDATED = 1000, 500
FEWEST = 10  # rows to train on


@dataclass(frozen=True)
class Rows:
    x: Tensor  # as the user gave them, mapped from a temporary file, so they need not fit in memory
    y: Tensor
    hashes: np.ndarray


@dataclass(frozen=True)
class Split:
    train: Tensor  # row numbers
    validation: tuple[Tensor, Tensor]
    test: tuple[Tensor, Tensor]
    repeats: int  # rows left out of training since they equal a held-out one
    digest: str


def read(subject: Subject, batches: Iterable[Batch]) -> Rows:
    """Without labels, the model's predictions serve."""
    labels, hashes = [], []
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            labels.append(subject.open(batch)[0].goal.label.cpu())
            raw = batch.x.cpu().contiguous().view(len(batch.x), -1).view(torch.uint8).numpy()
            hashes += [xxhash.xxh3_64_intdigest(row.data) for row in raw]
            file.write(raw.data)
        file.flush()
        x = torch.from_numpy(np.memmap(file, np.uint8, "r+")).view(batch.x.dtype)
    return Rows(x.view(-1, *batch.x.shape[1:]), torch.cat(labels), np.array(hashes, np.uint64))


def split(data: Rows, test: Rows | None, held_out: int | None, seed: int) -> Split:
    """Without `test`, a tenth of `data` is held out. Another twentieth chooses the checkpoint."""
    size, generator = len(data.y), np.random.default_rng(seed)
    order = generator.permutation(size)
    if test is None:
        test = data
        tested, order = np.split(order, [held_out or min(MOST_TESTED, -(-size // 10))])
    else:
        tested = generator.permutation(len(test.y))[:held_out]
    unseen = order[~np.isin(data.hashes[order], test.hashes[tested])]
    validated, rest = np.split(unseen, [min(MOST_VALIDATED, -(-len(unseen) // 20))])
    train = rest[~np.isin(data.hashes[rest], data.hashes[validated])]
    repeats = len(order) - len(validated) - len(train)
    if len(train) < FEWEST:
        same = f", since {repeats:,} equal held-out ones" if repeats else ""
        raise InputError(
            f"Of {size:,} inputs, {len(train)} are left to train on{same}. "
            "Give more data, or hold out fewer, and keep the test data apart from the training data."
        )
    digest = xxhash.xxh3_64()
    for values in (data.hashes, data.y.numpy(), train, validated):
        digest.update(values.tobytes())
    tests, checks = (torch.from_numpy(np.sort(rows)) for rows in (tested, validated))
    return Split(
        torch.from_numpy(train),
        (data.x[checks], data.y[checks]),
        (test.x[tests], test.y[tests]),
        repeats,
        digest.hexdigest(),
    )
