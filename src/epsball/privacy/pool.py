"""The one place where shadows are spread over processes, or over a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib

from epsball.cluster.parcel import Parcel
from epsball.models.generators import CPU

T = TypeVar("T")


def spread(
    work: Callable[[Any, Any], T],
    common: Parcel,
    items: Sequence[Any],
    workers: int | None,
    cluster: str | None,
) -> Iterator[T]:
    """`work(contents of common, item)` for each item, in any order."""
    if cluster is not None:
        from epsball.cluster.workers import hired

        with hired(workers, cluster, CPU) as hands:
            yield from hands.map(work, common, items)
    else:
        pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        yield from pool(joblib.delayed(opened)(work, common, item) for item in items)


def opened(work: Callable[[Any, Any], T], common: Parcel, item: Any) -> T:
    return work(common.open(), item)
