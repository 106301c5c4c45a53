"""How easily is a classifier fooled? Fast, verified robustness audits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from epsball.api import attack, audit, load, load_model, verify
    from epsball.core.errors import Incomplete, InputError, Interrupted
    from epsball.report.result import Result

__all__ = [
    "Incomplete",
    "InputError",
    "Interrupted",
    "Result",
    "attack",
    "audit",
    "load",
    "load_model",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `epsball --help` must not pay.
    if name == "__version__":
        return import_module("importlib.metadata").version("epsball")
    if name in __all__:
        return getattr(import_module("epsball.api"), name)
    raise AttributeError(f"module 'epsball' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
