"""Keras 3 models, as objects and as .keras files."""

import os
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.models.shapes import Shape, shaped, with_channels
from epsball.models.wording import cause, check_trusted, need


def is_keras(model: Any) -> bool:
    return any(kind.__module__.partition(".")[0] in ("keras", "tf_keras") for kind in type(model).__mro__)


def read_keras(path: Path, trust: bool) -> Any:
    if path.suffix.lower() == ".h5":  # Keras's safe mode has not always covered this older format
        check_trusted(f"{path} is in a format that can hold code", trust)
    # Keras picks its back end once, as it is imported.
    with patch.dict(os.environ, {"KERAS_BACKEND": "torch"} | dict(os.environ)):
        keras = need("keras", "keras")
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=not trust)
    except Exception as error:
        if "safe_mode" in str(error) or "unsafe_deserialization" in str(error):
            check_trusted(f"{path} holds code, such as a Lambda layer", trust)
        raise InputError(
            f"Keras cannot load {path} ({cause(error)}). If it has layers of your own, load it in a function "
            "and name that as file.py:name."
        ) from error


class Inference(nn.Module):
    def __init__(self, model: nn.Module, row: Shape | None) -> None:
        super().__init__()
        self.model, self.row = model, row

    def forward(self, x: Tensor) -> Any:
        return self.model(shaped(x, self.row), training=False)


def from_keras(model: Any, card: Card) -> tuple[Any, Card]:
    """A torch module or, on another back end, a function."""
    inputs = getattr(model, "inputs", None) or []  # a subclassed model declares none
    row = inputs[0].shape[1:] if len(inputs) == 1 else None

    def predict(x: np.ndarray) -> Any:
        return model(x, training=False)

    return Inference(model, row) if isinstance(model, nn.Module) else predict, with_channels(card, row)
