"""Loading a saved chain."""

import os
from pathlib import Path
from typing import Any

from epsball.report import store
from epsball.report.chain.result import Chain
from epsball.workflows.chain.trail import Trail


def load(folder: str | os.PathLike[str]) -> Chain:
    return store.loaded(folder, assemble)


def assemble(folder: Path, summary: dict[str, Any]) -> Chain:
    return Chain(**vars(store.assemble(folder, summary)), trail=Trail.from_json(summary["trail"]))
