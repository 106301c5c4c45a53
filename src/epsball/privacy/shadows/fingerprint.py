"""A hash of a recipe's content: its code, and every value and helper that the code can reach.

A pickle will not do. It names an imported function without looking inside, and differs between processes.
"""

import ast
import dis
import functools
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
import xxhash

LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
PLAIN = (type(None), bool, int, float, complex, str)
# These differ between two processes that hold the same code.
BOOKKEEPING = ("__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl")


def is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and not str(file).startswith(LIBRARIES) and not module.__name__.startswith("epsball")


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


class Fingerprint:
    """What cannot be read, such as a lock, raises."""

    def __init__(self, value: Any) -> None:
        self._hash = xxhash.xxh3_128()
        self._seen: dict[int, Any] = {}  # it keeps them alive, so that no id comes round again
        self._files: set[str] = set()
        self._add(value)
        self.text = self._hash.hexdigest()

    def _add(self, value: Any) -> None:
        self._hash.update(type(value).__name__.encode())
        if isinstance(value, bytes):
            self._hash.update(xxhash.xxh3_128_digest(value))
        elif isinstance(value, PLAIN):
            self._hash.update(ascii(value).encode())
        elif isinstance(value, tuple):
            for each in (len(value), *value):
                self._add(each)
        elif id(value) in self._seen:
            self._add(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add(tuple(self._parts(value)))

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(Fingerprint(each).text for each in value)
        elif isinstance(value, dict):
            yield from value.items()
        elif isinstance(value, torch.Tensor):
            values = value.detach().cpu().to_dense()
            yield str(value.dtype), (values.float() if values.dtype == torch.bfloat16 else values).numpy()
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield str(value.dtype), value.shape, xxhash.xxh3_128_digest(value.ravel().view(np.uint8).data)
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_consts, value.co_names, value.co_varnames
        elif isinstance(value, ModuleType):
            yield from self._module(value.__name__)
        elif isinstance(value, FunctionType | type):
            yield from self._definition(value)
        elif isinstance(value, MethodType):
            yield value.__func__, value.__self__
        elif isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            yield value.__wrapped__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, Mapping):
            yield from value.items()
        else:
            reduced = value.__reduce_ex__(4)
            yield (
                reduced
                if isinstance(reduced, str)
                else (reduced[:3], *(list(each or ()) for each in reduced[3:5]))
            )

    def _definition(self, value: Any) -> Iterator[Any]:
        home = sys.modules.get(value.__module__)
        function = isinstance(value, FunctionType)
        if function:  # a library's decorator holds the user's function here
            yield [cell.cell_contents for cell in value.__closure__ or ()]
        if not is_users(home):
            yield value.__qualname__, *self._module(value.__module__)
            return
        if not function:
            yield value.__bases__, [item for item in vars(value).items() if item[0] not in BOOKKEEPING]
            return
        yield value.__code__, value.__defaults__, value.__kwdefaults__
        for step in (step for code in codes_in(value.__code__) for step in dis.get_instructions(code)):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield value.__globals__.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                yield from self._module(step.argval)

    def _module(self, name: str) -> Iterator[Any]:
        """A library's version or, for the user's own module, its source and that of what it imports."""
        top = name.partition(".")[0]
        spec = None
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(top)
        if spec is None or top in ("__main__", "epsball") or str(spec.origin).startswith(LIBRARIES):
            yield name, library_version(top)
            return
        files = [Path(str(spec.origin))] if str(spec.origin).endswith(".py") else []
        for folder in spec.submodule_search_locations or ():
            files += sorted(Path(folder).rglob("*.py"))
        for file in files:
            if str(file) not in self._files:
                self._files.add(str(file))
                yield (source := file.read_bytes())
                for node in ast.walk(ast.parse(source)):
                    if isinstance(node, ast.Import):
                        yield [part for alias in node.names for part in self._module(alias.name)]
                    elif isinstance(node, ast.ImportFrom) and not node.level:
                        yield list(self._module(node.module or ""))


@functools.cache
def library_version(name: str) -> str:
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.version({"sklearn": "scikit-learn"}.get(name, name))
    return ""
