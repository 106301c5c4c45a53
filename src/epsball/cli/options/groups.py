"""Options that several commands share, declared once as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import field, is_dataclass
from pathlib import Path
from typing import Any


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each field of a dataclass parameter as an option, and gives the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [each for name in own for each in (members[name].values() if name in groups else [own[name]])]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        # The shell leaves the ~ of --out=~/audit as it is.
        given = {name: each.expanduser() if isinstance(each, Path) else each for name, each in given.items()}
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        command(**given)

    vars(wrapper)["__signature__"] = inspect.Signature(
        [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    )
    wrapper.__annotations__ = {each.name: each.annotation for each in flat}
    return wrapper


def absent() -> Any:
    """For an option of a shared group that one command does not have."""
    return field(default=None, init=False)


def given(*groups: object) -> dict[str, Any]:
    """The options that were set, as the API's keywords."""
    found = {name: value for group in groups for name, value in vars(group).items() if value is not None}
    if "allow_low_accuracy" in found:
        found["low_accuracy"] = "warn" if found.pop("allow_low_accuracy") else "stop"
    return found
