"""Models named in the user's own code: `file.py:name` and `package.module:name`."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.models.wording import cause, some


def find(reference: str) -> Any:
    """The object that `file.py:name` or `package.module:name` refers to."""
    place, _, name = reference.rpartition(":")
    with users_code(f"Importing {place}"):
        module = _run_file(Path(place).expanduser()) if place.endswith(".py") else _import(place)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [
            key
            for key, value in vars(module).items()
            if not key.startswith("_")
            and (isinstance(value, nn.Module) or getattr(value, "__module__", None) == module.__name__)
        ]
        raise InputError(f"{place} has no {name!r}. It defines: {some(offered, 12) or 'nothing'}.") from None


def is_factory(found: Any) -> bool:
    """Whether it builds a model, rather than being one."""
    if isinstance(found, nn.Module | Model) or not callable(found):
        return False
    if inspect.isclass(found):
        return True
    try:
        signature = inspect.signature(found, annotation_format=Format.STRING)
        signature.bind()
    except TypeError, ValueError:
        return False
    # A bare `*args` is a predict function behind a decorator.
    return not any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values())


def build(factory: Callable[[], Any], name: str) -> Any:
    try:
        inspect.signature(factory, annotation_format=Format.STRING).bind()
    except TypeError as error:
        raise InputError(
            f"{name} cannot be built without arguments ({error}). Write a function that takes none and "
            "returns the model, and name that."
        ) from None
    with users_code(f"Building {name}"):
        return factory()


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Leave no __pycache__, hide our arguments from a script that parses its own, and explain failures."""
    before = sys.dont_write_bytecode, sys.argv
    sys.dont_write_bytecode, sys.argv = True, sys.argv[:1]
    try:
        yield
    except InputError:
        raise
    except SystemExit as error:
        raise InputError(
            f'{doing} ended the program. Put the script\'s own work under `if __name__ == "__main__":`.'
        ) from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if f.filename != __file__ and not _is_library(f.filename)]
        where = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
        mend = "Install it, or check the name" if isinstance(error, ModuleNotFoundError) else "Mend that code"
        raise InputError(f"{doing} failed{where}: {cause(error)}. {mend}.") from error
    finally:
        sys.dont_write_bytecode, sys.argv = before


def _is_library(filename: str) -> bool:
    return filename.startswith(("<", sys.prefix + os.sep + "lib", os.path.dirname(os.__file__)))


def search_also(folder: Path) -> None:
    # It stays on the path, since the model may import a sibling only when it is called.
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def _import(name: str) -> ModuleType:
    search_also(Path.cwd())
    return importlib.import_module(name)


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path in MODEL, which is read as file.py:name.")
    path = path.resolve()
    search_also(Path.cwd())
    search_also(path.parent)
    # A name of its own, so that two files called model.py, or one called torch.py, displace nothing.
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:  # relative imports need the package
        name, root = f"{root.name}.{name}", root.parent
    if root != path.parent:
        search_also(root)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
