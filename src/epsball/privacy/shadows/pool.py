"""The one place where shadows are spread over cores, GPUs or a cluster."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import torch
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from epsball.cluster.parcel import Parcel
from epsball.core.errors import Incomplete


def on_ray[T](
    work: Callable[[Any, Any], T],
    parcel: Parcel,
    items: Sequence[Any],
    workers: int | None,
    address: str | None,
    device: torch.device,
) -> Generator[T]:
    from epsball.cluster.workers import hired

    with hired(workers, address, device) as hands:
        yield from hands.map(work, parcel, items)


def on_cores[T](
    work: Callable[[Any, Any], T],
    common: Any,
    parcel: Parcel,
    items: Sequence[Any],
    workers: int,
    insist: bool,
    fork: bool,
) -> Generator[T]:
    """`work(common, item)` for each item, in any order. `parcel` holds `common` for the other processes.

    Unless it is safe to `fork`, a new process spends seconds on its imports. So this one works too and,
    unless the user would `insist`, another gets items only once it is ready: quick work is never held up.
    """
    waiting, done, starting = deque(items), SimpleQueue[Future[Any]](), list[Future[Any]]()
    threads = (
        1 if fork else max(1, torch.get_num_threads() // workers)
    )  # OpenMP's threads do not survive a fork
    if fork:
        pool = loky.ProcessPoolExecutor(workers - 1, context=multiprocessing.get_context("fork"))
    else:
        pool = loky.get_reusable_executor(workers - 1)
    task = partial(elsewhere, work, parcel, threads)

    def hand_out(last: Future[Any] | None = None) -> None:
        if last is not None and last not in starting:
            done.put(last)
        for item in take(waiting) if last is None or last.exception() is None else ():
            try:
                pool.submit(task, item).add_done_callback(hand_out)
            except RuntimeError as error:  # raised in a callback, it would be lost and the item waited for
                failed = Future[Any]()
                failed.set_exception(error)
                done.put(failed)

    left = len(items)
    try:
        for _ in range(workers - 1):
            if insist or fork:
                hand_out()
            else:
                starting.append(pool.submit(ready, work, parcel))
                starting[-1].add_done_callback(hand_out)
        with confined(threads):
            while left:
                own = take(waiting) if done.empty() else []
                yield work(common, own[0]) if own else done.get().result()
                left -= 1
    except loky.BrokenProcessPool as error:
        raise Incomplete("A worker process died. If memory ran out, lower --workers.") from error
    finally:
        waiting.clear()
        if fork or left or not all(each.done() for each in starting):
            pool.shutdown(kill_workers=True)


def take(waiting: deque[Any]) -> list[Any]:
    with suppress(IndexError):
        return [waiting.popleft()]
    return []


def ready(work: Callable[..., Any], parcel: Parcel) -> None:
    """Getting here imports the modules of `work`. An optimiser imports as much again on its first use."""
    parcel.open()
    torch.optim.SGD([torch.zeros(1)])


def elsewhere[T](work: Callable[[Any, Any], T], parcel: Parcel, threads: int, item: Any) -> T:
    common = parcel.open()
    with confined(threads):
        return work(common, item)


@contextmanager
def confined(threads: int) -> Iterator[None]:
    """With equal threads everywhere, a result does not depend on who got the item."""
    before = torch.get_num_threads()
    try:
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(before)
