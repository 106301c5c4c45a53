"""What `harden` leaves behind: the weights, both audits, and what to doubt."""

from pathlib import Path

import numpy as np
from safetensors.torch import save_file
from torch import Tensor, nn

from epsball.models.loading.huggingface import BlueFirst
from epsball.models.preprocessing import Normalise
from epsball.report.comparison.result import Comparison
from epsball.report.parts import folder as folders
from epsball.report.parts.folder import AFTER, BEFORE, WEIGHTS
from epsball.report.search.result import Result

CONTENTS = (WEIGHTS, BEFORE, AFTER, *folders.CONTENTS)


def doubts(before: Result, after: Result) -> list[str]:
    said = []
    mend = "Try a smaller radius, a lower learning rate, or more data."
    if len(np.unique(after.samples.clean_prediction)) == 1 < len(np.unique(after.samples.label)):
        said.append(f"The hardened model gives every held-out input the same class, so it is useless. {mend}")
    elif after.clean_accuracy < 0.6 * before.clean_accuracy:
        said.append(f"Hardening cost the model much of its clean accuracy. {mend}")
    if after.robust_accuracy < before.robust_accuracy:
        said.append(f"The hardened model is less robust than the one it was made from. {mend}")
    return said


def own_module(module: nn.Module) -> nn.Module:
    """The user's own class, without the preprocessing that loading put in front of it."""
    while type(module) is nn.Sequential and len(module) == 2 and isinstance(module[0], Normalise | BlueFirst):
        module = module[1]
    return module


def save(comparison: Comparison, before: Result, after: Result, module: nn.Module, folder: Path) -> None:
    # Copies, since safetensors refuses tied weights, and a strict load needs every name.
    weights = {
        name: value.cpu().contiguous().clone()
        for name, value in own_module(module).state_dict().items()
        if isinstance(value, Tensor)
    }

    def write(stage: Path) -> None:
        save_file(weights, stage / WEIGHTS, {"format": "pt"})
        before.save(stage / BEFORE)
        after.save(stage / AFTER)
        comparison.write(stage)

    folders.save_whole(folder, write, CONTENTS)
