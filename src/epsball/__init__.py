"""How easily is a classifier fooled? Fast, verified robustness audits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from epsball.api.chain import chain as chain
    from epsball.api.comparing import compare as compare
    from epsball.api.explaining import explain as explain
    from epsball.api.hardening import harden as harden
    from epsball.api.loading import load as load
    from epsball.api.membership import membership as membership
    from epsball.api.searches import attack as attack
    from epsball.api.searches import audit as audit
    from epsball.api.searches import verify as verify
    from epsball.api.substitutes import extract as extract
    from epsball.api.substitutes import transfer as transfer
    from epsball.core.errors import Incomplete as Incomplete
    from epsball.core.errors import InputError as InputError
    from epsball.core.errors import Interrupted as Interrupted
    from epsball.models.load import load_model as load_model
    from epsball.report.chain.result import Chain as Chain
    from epsball.report.membership.result import Membership as Membership
    from epsball.report.search.result import Result as Result
    from epsball.report.substitutes.extraction import Extraction as Extraction
    from epsball.report.substitutes.transfer import TransferResult as TransferResult

# Importing torch takes seconds, which `epsball --help` must not pay, so each name is fetched on first use.
_HOMES = {
    "Chain": "report.chain.result",
    "Extraction": "report.substitutes.extraction",
    "Incomplete": "core.errors",
    "InputError": "core.errors",
    "Interrupted": "core.errors",
    "Membership": "report.membership.result",
    "Result": "report.search.result",
    "TransferResult": "report.substitutes.transfer",
    "attack": "api.searches",
    "audit": "api.searches",
    "chain": "api.chain",
    "compare": "api.comparing",
    "explain": "api.explaining",
    "extract": "api.substitutes",
    "harden": "api.hardening",
    "load": "api.loading",
    "load_model": "models.load",
    "membership": "api.membership",
    "transfer": "api.substitutes",
    "verify": "api.searches",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("epsball")
    if name in _HOMES:
        return getattr(import_module(f"epsball.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'epsball' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
