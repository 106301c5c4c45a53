"""From what the user calls a model to the object itself, holding its weights."""

import copy
import inspect
import os
from pathlib import Path
from typing import Any

from torch import nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.models.generators import PrivateGenerators
from epsball.models.keras import is_keras
from epsball.models.loading import code, files
from epsball.models.loading.huggingface import load_huggingface
from epsball.models.loading.timm import load_timm
from epsball.models.loading.weights import Weights
from epsball.models.wording import cause

KINDS = "file.py:name, package.module:name, timm:NAME, hf:NAME, a .onnx, .pt2, .keras or .skops file or a URL"


def find(model: Any, weights: Weights | None, settings: dict[str, Any], trust: bool) -> tuple[Any, Card]:
    """A module, a function, an estimator, or the path of a file that an adapter reads."""
    if isinstance(model, str | os.PathLike):
        with PrivateGenerators():  # building a network draws its first weights
            return _named(os.fspath(model), weights, settings, trust)
    name = getattr(model, "__name__", type(model).__name__)
    return _built(model, name, weights, factory=inspect.isclass(model)), Card(name)


def is_estimator(model: Any) -> bool:
    predicts = callable(getattr(model, "predict", None))
    return predicts and not (isinstance(model, nn.Module | Model) or is_keras(model))


def _named(text: str, weights: Weights | None, settings: dict[str, Any], trust: bool) -> tuple[Any, Card]:
    kind, _, name = text.partition(":")
    if kind == "timm" and name:
        return load_timm(name, weights, settings)
    if kind == "hf" and name:
        return load_huggingface(name, weights, settings, trust)
    if os.path.isdir(text):
        return load_huggingface(text, weights, settings, trust)
    path = Path(text).expanduser()
    if path.suffix.lower() in files.SUFFIXES and ".py:" not in text and (not name or os.path.exists(path)):
        found = files.read_file(path, trust)
        if isinstance(found, Path) and weights is not None:
            raise InputError(f"{text} has its own weights. Leave out --weights.")
        return found if isinstance(found, Path) else _built(found, text, weights, False), Card(text)
    if text.endswith(".py"):
        raise InputError(f"Say which model in {text} to use, as in {text}:name.")
    if not kind or not name:
        raise InputError(f"Cannot tell what model {text!r} is. Give {KINDS}.")
    found = code.find(text)
    return _built(found, text, weights, factory=not is_keras(found) and code.is_factory(found)), Card(text)


def _built(model: Any, name: str, weights: Weights | None, factory: bool) -> Any:
    """The module or function itself, holding the weights."""
    if factory:
        bare_class = inspect.isclass(model)
        with PrivateGenerators():
            model = code.build(model, name)
        if (
            bare_class
            and weights is None
            and isinstance(model, nn.Module)
            and any(True for _ in model.parameters())
        ):
            raise InputError(
                f"{name} is a class, so its weights would be random. Add --weights FILE, or name a function "
                "that returns the trained model."
            )
    if type(model).__module__.startswith("transformers.pipelines"):
        raise InputError(
            f"{name} is a pipeline, which hides its model's gradients and preprocessing. Give hf:NAME, with "
            "its hub name or a folder that its save_pretrained wrote."
        )
    if not (callable(model) or is_estimator(model)):
        raise InputError(
            f"{name} {'returned' if factory else 'is'} a {type(model).__name__}, which cannot be "
            f"called. Give a torch module, a function from a batch to scores or labels, {KINDS}."
        )
    if weights is None:
        return model
    if not isinstance(model, nn.Module):
        raise InputError(f"--weights needs a torch module to load into, and {name} is not one. Leave it out.")
    try:
        model = copy.deepcopy(model)  # even a factory may hand out a module that the user keeps
    except Exception as error:
        if not factory:
            raise InputError(
                f"{name} cannot be copied to take the weights ({cause(error)}). Load them into it yourself."
            ) from error
    weights.load_into(model)
    return model
