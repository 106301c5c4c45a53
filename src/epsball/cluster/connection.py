"""Starting a private Ray instance, or joining the user's cluster."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from epsball.core.errors import InputError
from epsball.models.wording import cause, need

QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray nodes that start inside this listen on 127.0.0.1, and contact nothing else."""
    need("ray", "ray")
    # Despite its name, the first variable is what keeps Ray off the outward address on Linux too.
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # it was read at import
        # With the dashboard and usage statistics off, this process still asks the clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.node.Node.start_monitor"),  # the autoscaler, which only costs start-up time
    ):
        yield


@contextmanager
def connected(address: str | None, slots: int) -> Iterator[Any]:
    """Ray itself, ready for tasks. A connection that the user has made already is used, and left open."""
    ray = need("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    try:
        if address is not None:
            try:
                ray.init(address, **QUIET)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise InputError(
                    f"Cannot join the Ray cluster at {address} ({cause(error)}). Give the address that "
                    "`ray start --head` printed, on one of the cluster's machines."
                ) from error
            yield ray
        else:
            with loopback_only():
                ray.init("local", num_cpus=slots, include_dashboard=False, **QUIET)
                yield ray
    finally:
        ray.shutdown()
