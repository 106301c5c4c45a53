"""The ways in which one request fails."""

# What reading JSON of the wrong form raises.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


class Fault(Exception):
    """Worth another try. The text continues a sentence that starts with the server's address."""

    tries = 7  # of one request, in all


class Unreached(Fault):
    """No connection was made, so nothing was sent."""


class Slow(Fault):
    tries = 3


class Unusable(Fault):
    """A reply that cannot be read as one answer for each row."""

    tries = 3


class Refused(Exception):
    """An error status that would only come again. `words` are the server's own, and may echo secrets."""

    def __init__(self, status: int, words: str) -> None:
        super().__init__(f"status {status}")
        self.status, self.words = status, words
