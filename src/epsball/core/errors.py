"""The ways in which a job ends without a full result."""

from typing import Any


class InputError(ValueError):
    """The model, the data or a setting cannot be used. The message names the cause and the mend."""


class ModelError(InputError):
    """The model raised on what it was given."""


class Incomplete(RuntimeError):
    """The model stopped answering. `result` holds what had been found, if anything."""

    result: Any = None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. `result` holds what had been found, if anything."""

    result: Any = None
