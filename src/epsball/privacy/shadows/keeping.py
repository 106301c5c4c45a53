"""Each shadow's answers in a file, so that another run need not train it again."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from epsball.core.errors import InputError
from epsball.core.result import Finding
from epsball.models.wording import cause
from epsball.privacy.shadows.fingerprint import Fingerprint
from epsball.privacy.shadows.recipes import Train
from epsball.privacy.shadows.workshop import Workshop

LAYOUT = 1  # of a kept file


def files_for(
    shop: Workshop, train: Train, tasks: list[Any], folder: Path | None, findings: list[Finding]
) -> list[Path]:
    """Each is named by a hash of all that its shadow depends on, so a stale one is never met."""
    if folder is None:
        return []
    try:
        common = Fingerprint((LAYOUT, train, replace(shop, ready=type(shop.ready).__name__))).text
    except Exception as error:  # a recipe can hold anything at all, such as a lock or an open file
        text = (
            "No shadow was kept for another run, since a change to the recipe could go unseen "
            f"({cause(error)})."
        )
        findings.append(Finding("not-kept", text))
        return []
    return [folder / f"{Fingerprint((common, rows, seed)).text}.npy" for _, rows, seed in tasks]


def read(file: Path) -> np.ndarray | None:
    """None where it is absent or damaged, and must be trained again."""
    with suppress(OSError, ValueError, EOFError):
        return np.load(file)
    return None


def write(file: Path, answers: np.ndarray) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, suffix=".part", delete=False) as part:
            np.save(part, answers)
        os.replace(part.name, file)
    except OSError as error:
        raise InputError(
            f"Cannot keep a shadow in {file.parent}: {error.strerror}. Choose another folder."
        ) from error
