"""JAX functions. The function gives every verdict, and its trace, run in torch, gives the gradients."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from epsball.models.jax.crossing import through_jax
from epsball.models.jax.trace import Trace
from epsball.models.torch import main_output


def copies(function: Callable[[Any], Any]) -> Iterator[Callable[[Tensor], Tensor]]:
    yield Trace(function)
    # A function that branches on its values has no trace, but JAX can still differentiate it.
    yield lambda x: through_jax(lambda rows: [main_output(function(rows))], [x], ["float32"], x.device)[0]
