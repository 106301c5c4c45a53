"""A model in a file of its own, told by the file's suffix."""

import warnings
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from epsball.core.errors import InputError
from epsball.models.keras import read_keras
from epsball.models.loading import code
from epsball.models.wording import check_trusted

GRAPHS = (".onnx", ".pt2")
ESTIMATORS = (".skops", ".json", ".ubj", ".txt", ".lgb", ".xgb", ".model")
KERAS = (".keras", ".h5")
PICKLES = (".pkl", ".pickle", ".joblib")
TORCH = (".pt", ".pth")  # weights, or a whole model
CHECKPOINTS = (".safetensors", ".ckpt", ".bin", ".tar")
SUFFIXES = GRAPHS + ESTIMATORS + KERAS + PICKLES + TORCH + CHECKPOINTS
MOST_EXPANSION = 100  # weights barely compress


def read_file(path: Path, trust: bool) -> Any:
    """The object in the file, or the path where an adapter reads the file itself."""
    suffix = path.suffix.lower()
    if suffix in CHECKPOINTS:
        raise _only_weights(path)
    if suffix in TORCH and not trust:
        raise _only_weights(
            path, " If it is a whole model, loading it can run any code: add --trust if you trust the file."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path in MODEL.")
    _check_expansion(path)
    if suffix in KERAS:
        return read_keras(path, trust)
    if suffix not in PICKLES + TORCH:
        return path
    check_trusted(f"{path} is a pickle", trust)
    model = _unpickled(path)
    if isinstance(model, Mapping) and suffix in TORCH:
        modules = [each for each in model.values() if isinstance(each, nn.Module)]
        if len(modules) != 1:
            raise _only_weights(path)
        return modules[0]
    return model


def _check_expansion(path: Path) -> None:
    # What is not an archive, or is a damaged one, is for its own reader to explain.
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(2**28, MOST_EXPANSION * path.stat().st_size):
            raise InputError(
                f"{path} would unpack to {unpacked / 2**30:,.1f} GiB, over {MOST_EXPANSION} times its size. "
                "If that is right, save it without compression."
            )


def _unpickled(path: Path) -> Any:
    with code.users_code(f"Unpickling {path}"):
        for folder in (Path.cwd(), path.resolve().parent):  # a pickle names its classes, and holds none
            code.search_also(folder)
        if path.suffix.lower() in PICKLES:
            import joblib  # slow to import, and most jobs never need it

            return joblib.load(path)
        with warnings.catch_warnings(action="ignore"):  # about handing TorchScript on to its own loader
            return torch.load(path, map_location="cpu", weights_only=False)


def _only_weights(path: Path, or_else: str = "") -> InputError:
    return InputError(
        f"{path} is read as weights, which need an architecture. Name one, as in "
        f"`timm:resnet18 --weights {path}` or `net.py:Net --weights {path}`.{or_else}"
    )
