"""`load`: any saved result, whichever job wrote it."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from epsball.report.folder import read_summary

# By the `kind` in results.json. Audits and attacks have none.
STORES: dict[str | None, str] = {
    None: "store",
    "comparison": "comparison.result",
    "hardening": "comparison.result",
    "membership": "membership.store",
    "chain": "chain.store",
    "transfer": "substitutes.transfer",
    "extraction": "substitutes.extraction",
}


def load(folder: str | os.PathLike[str]) -> Any:
    """The result that `save` or `--out` wrote to `folder`. Tensors come back on the CPU."""
    kind = read_summary(Path(folder)).get("kind")
    return import_module(f"epsball.report.{STORES.get(kind, 'store')}").load(folder)
