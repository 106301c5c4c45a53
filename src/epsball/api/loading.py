"""`load`: any saved result, whichever job wrote it."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from epsball.core.errors import InputError
from epsball.report.parts.store import loaded

# The module that assembles each `kind` of results.json. Audits and attacks have none.
READERS = {
    None: "search.files.reading",
    "comparison": "comparison.result",
    "hardening": "comparison.result",
    "membership": "membership.store",
    "chain": "chain.result",
    "transfer": "substitutes.transfer",
    "extraction": "substitutes.extraction",
}


def load(folder: str | os.PathLike[str]) -> Any:
    """The result that `save` or `--out` wrote to `folder`. Tensors come back on the CPU."""
    return loaded(folder, assemble)


def assemble(folder: Path, summary: dict[str, Any]) -> Any:
    if (kind := summary.get("kind")) not in READERS:
        raise InputError(
            f"The result in {folder} is of an unknown kind, {kind!r}. Load it with the version of epsball "
            "that wrote it."
        )
    return import_module(f"epsball.report.{READERS[kind]}").assemble(folder, summary)
