"""The user's objects, packed so that a process which cannot import their code can still use them."""

import site
import sys
import sysconfig
from types import ModuleType
from typing import Any

import cloudpickle

from epsball.core.errors import InputError
from epsball.models.wording import cause

EVERYWHERE = ("epsball", "numpy", "torch")  # a worker has these, even where they are checkouts


def own_modules() -> list[ModuleType]:
    """Those that come from the user's files, and not from an installed package."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and (file := str(object.__getattribute__(module, "__dict__").get("__file__"))).endswith(".py")
        and not file.startswith(installed)
        and name == module.__name__
        and name.partition(".")[0] not in (*EVERYWHERE, *cloudpickle.list_registry_pickle_by_value())
    ]


class Parcel:
    """`what` names the contents for a message."""

    def __init__(self, contents: Any, what: str) -> None:
        modules = own_modules()
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            self.packed, self.path = cloudpickle.dumps(contents), list(sys.path)
        except Exception as error:
            raise InputError(
                f"{what} cannot be sent to other processes ({cause(error)}). Leave out workers and cluster, "
                "or let it open its files, locks and connections only when it is called."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def open(self) -> Any:
        # For code that imports a neighbouring file only when it is called.
        sys.path += [folder for folder in self.path if folder not in sys.path]
        return cloudpickle.loads(self.packed)
