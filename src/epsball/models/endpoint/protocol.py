"""What differs from one kind of server to the next."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from epsball.models.endpoint.signature import Port
from epsball.models.endpoint.transport import Request, Transport


def packed(message: Any) -> bytes:
    """Floats are written in full, so that the server sees the very values that are saved."""
    return json.dumps(message, separators=(",", ":"), default=np.ndarray.tolist).encode()


class Protocol(ABC):
    """Its methods may raise any of `faults.MALFORMED` on a reply of the wrong form."""

    pattern: ClassVar[re.Pattern[str]]  # of the URL's path; the group `model` is kept
    example: ClassVar[str]

    def __init__(self, path: str, output: str | None) -> None:
        self.path, self.output = path, output
        self.inputs: list[Port] = []  # empty where the server does not say
        self.most_rows: int | None = None  # in a request

    async def describe(self, transport: Transport) -> None:  # noqa: B027
        """Read the server's metadata, where it has any."""

    @abstractmethod
    def request(self, tensors: dict[str, np.ndarray]) -> Request: ...

    @abstractmethod
    def values(self, reply: Any) -> Any:
        """The chosen output, as nested lists or an array."""

    def version(self, reply: Any) -> Any:
        """What marks the model that answered, if anything does."""
        return None

    def learn(self, complaint: str) -> bool:
        """Whether the refusal of a first request showed how to ask better."""
        return False
