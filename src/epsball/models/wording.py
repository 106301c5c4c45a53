"""Pieces of the messages about models and data."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from epsball.core.errors import InputError


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def cause(error: BaseException) -> str:
    """Another library's error in one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


@contextmanager
def explaining(failure: str, mend: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn these `faults` of other code, or by default any, into a message with the cause and the mend."""
    try:
        yield
    except InputError:
        raise
    except faults or Exception as error:  # noqa: B030
        raise InputError(f"{failure} ({cause(error)}). {mend}") from error


def check_trusted(risk: str, trust: bool) -> None:
    if not trust:
        raise InputError(
            f"{risk}, and so could run anything on this machine. If you trust where it came from, add "
            "--trust (in Python, load_model(..., trust=True))."
        )


def need(library: str, extra: str) -> ModuleType:
    """An optional library, or a message with the command that installs it."""
    try:
        return import_module(library)
    except ImportError as error:
        raise InputError(
            f"This needs {library}, which could not be imported ({error}). Run `pip install {library}`, "
            f'or `pip install ".[{extra}]"` in epsball\'s folder.'
        ) from error
