"""From a method's name and the user's settings to an attack, checked once for all methods."""

import difflib
import math
from dataclasses import fields, replace
from numbers import Real
from typing import Any, Literal, get_args, get_origin, get_type_hints

from epsball.attacks import METHODS
from epsball.core.errors import InputError
from epsball.core.options import check_choice, whole_number
from epsball.core.protocols import Attack

ALIASES = {
    "mifgsm": "momentum",
    "ifgsm": "bim",
    "carliniwagner": "cw",
    "hsja": "hopskipjump",
    "σzero": "sigma-zero",
}


def method_name(text: object, others: tuple[str, ...] = ()) -> str:
    """A method's own name, however it was spelled: `R+FGSM`, `C&W`, `sigma_zero`."""

    def letters(name: object) -> str:
        return "".join(filter(str.isalnum, str(name).lower()))

    names = {letters(name): name for name in (*METHODS, *others)}
    if (name := (names | ALIASES).get(letters(text))) is None:
        close = [names[each] for each in difflib.get_close_matches(letters(text), names, 1)]
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"There is no method {text!r}.{hint} The methods are {', '.join(names.values())}.")
    return name


def configured(name: str, settings: dict[str, Any]) -> Attack[Any]:
    preset: Any = METHODS[name]
    if not settings:
        return preset
    hints = get_type_hints(type(preset))
    known = [field.name for field in fields(preset)]
    for key in settings.keys() - known:
        raise InputError(f"{name} has no setting {key!r}. Its settings are {', '.join(known)} and restarts.")
    return replace(
        preset,
        **{key: checked(key, value, hints[key], getattr(preset, key)) for key, value in settings.items()},
    )


def checked(key: str, value: Any, hint: Any, default: Any) -> Any:
    """Numbers must be positive, or may be 0 where that is the default or switches momentum off."""
    if get_origin(hint) is Literal:
        check_choice(key, value, get_args(hint))
        return value
    kinds = get_args(hint) or (hint,)
    if bool in kinds:
        if not isinstance(value, bool):
            raise InputError(f"{key} must be true or false, not {value!r}.")
        return value
    may_be_zero = default == 0 or key == "momentum"
    if int in kinds:
        return whole_number(key, value, 0 if may_be_zero else 1)
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or may_be_zero):
        raise InputError(f"{key} must be a positive number, not {value!r}.")
    return float(value)
