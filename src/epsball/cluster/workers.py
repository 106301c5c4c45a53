"""Ray's workers, as a `map` whose common argument goes to each of them once."""

import copy
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from epsball.cluster.connection import connected
from epsball.cluster.parcel import Parcel
from epsball.core.errors import Incomplete, InputError
from epsball.models.wording import cause

RETRIES = 5  # of a task whose worker died
AHEAD = 4  # results for each worker that may wait for an earlier one

_opened: dict[str, Any] = {}  # in a worker: the present job's common argument


def _task[T](work: Callable[[Any, Any], T], name: str, parcel: list[Any], item: Any, threads: int) -> T:
    """The parcel's reference is in a list, so that Ray does not fetch it for every task."""
    import ray

    if name not in _opened:
        _opened.clear()
        _opened[name] = ray.get(parcel[0]).open()
    torch.set_num_threads(threads)
    return work(_opened[name], item)


class Workers:
    def __init__(self, ray: Any, count: int, threads: int, gpus: float) -> None:
        self.ray, self.count, self.threads = ray, count, threads
        self.remote = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=RETRIES, max_calls=0)(_task)

    def map[T](self, work: Callable[[Any, Any], T], common: Parcel, items: Iterable[Any]) -> Iterator[T]:
        """`work(common, item)` for each item, in order. It must give the same result if it is run again."""
        ray, name, parcel = self.ray, uuid.uuid4().hex, [self.ray.put(common)]
        waiting, sent, end = iter(items), deque[Any](), object()
        try:
            while True:
                _, running = ray.wait(list(sent), num_returns=len(sent), timeout=0) if sent else ([], [])
                room = len(running) < self.count and len(sent) < AHEAD * self.count
                if room and (item := next(waiting, end)) is not end:
                    sent.append(self.remote.remote(work, name, parcel, item, self.threads))
                elif not sent:
                    return
                elif sent[0] in running:
                    ray.wait(running)
                else:
                    yield self._result(sent.popleft())
        finally:
            for reference in sent:
                ray.cancel(reference, force=True)

    def _result(self, reference: Any) -> Any:
        try:
            # Arrays arrive as read-only views, which would keep their place in Ray's store.
            return copy.deepcopy(self.ray.get(reference))
        except self.ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ImportError | FileNotFoundError):
                raise InputError(
                    f"A worker lacks something that this machine has ({cause(error.cause)}). Give every "
                    "machine the same packages, and the data under the same path."
                ) from error
            raise error.cause from error
        except self.ray.exceptions.RayError as error:
            raise Incomplete(
                f"The workers kept failing ({cause(error)}). If memory ran out, use fewer of them."
            ) from error


@contextmanager
def hired(count: int | None, address: str | None, device: torch.device) -> Iterator[Workers]:
    """Without an address, `count` processes share torch's threads, or the GPUs if `device` is one."""
    on_gpu = device.type == "cuda"
    if device.type not in ("cpu", "cuda") or device.index:
        raise InputError(f"Workers cannot all use the device {device}. Use cpu, or cuda for all the GPUs.")
    with connected(address, count or 1) as ray:
        offered = ray.cluster_resources()
        if not (places := int(offered.get("GPU" if on_gpu else "CPU", 0))):
            raise InputError(f"Ray offers no {'GPU' if on_gpu else 'CPU'}. Add a node, or change the device.")
        count = count or places
        threads = 1 if address else max(1, torch.get_num_threads() // count)
        # Ray gives a task a share of one GPU, never parts of two.
        yield Workers(ray, count, threads, int(1000 / -(-count // places)) / 1000 if on_gpu else 0)
