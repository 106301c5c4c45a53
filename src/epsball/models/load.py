"""Whatever the user calls a model, as a `Model`."""

import copy
import inspect
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.models import code
from epsball.models.classes import Names, read_classes
from epsball.models.function import FunctionModel
from epsball.models.generators import PrivateGenerators
from epsball.models.huggingface import load_huggingface
from epsball.models.preprocessing import Normalise, overridden, parse_settings
from epsball.models.timm import load_timm
from epsball.models.torch import TorchModel, usable_device
from epsball.models.weights import Weights, read_weights
from epsball.models.wording import cause, some

KINDS = "file.py:name, package.module:name, timm:NAME, hf:NAME or a URL"
CHECKPOINTS = (".pt", ".pth", ".safetensors", ".ckpt", ".bin", ".tar")
ESTIMATORS = (".skops", ".json", ".ubj", ".txt", ".lgb", ".xgb", ".model")


def load_model(
    model: Any,
    *,
    weights: Any = None,
    weights_key: str | None = None,
    mean: Any = None,
    std: Any = None,
    resize: Any = None,
    crop: Any = None,
    scale: Any = None,
    classes: Any = None,
    device: Any = None,
    threshold: float | None = None,
    trust: bool = False,
    full_size: bool = False,
    vary: str | None = None,
    **server: Any,
) -> Model:
    """Ready a model for auditing, with its preprocessing and class names.

    Args:
        model: A torch module, a function from a batch to scores or labels, `file.py:name`,
            `package.module:name`, `timm:NAME`, `hf:NAME`, a saved hub folder, or a URL.
        weights: A safetensors file, a state dict, a training checkpoint, or a file with one of those.
        weights_key: Which weights to take from a checkpoint that holds several, such as `state_dict_ema`.
        mean, std, scale: The model is given `(x * scale - mean) / std`; eps stays in the units of `x`.
        resize, crop: For image files. One number resizes the shorter side; two are height and width.
        classes: Names in the model's order: a list, comma-separated text, a file, or `"imagenet"`.
        device: Where to run it; by default, where it is.
        threshold: For an estimator with two classes, the probability from which it gives the second.
        trust: Allow files that are unpickled, and a hub repository's own code. Both can run anything.
        full_size: Perturb image files as they are stored, through the resize and crop.
        vary: Examples must hold under these changes, as in `"shift=2,turn=5,light=0.1"`.
        **server: For a URL, how to talk to it.
    """
    settings = parse_settings(mean=mean, std=std, resize=resize, crop=crop, scale=scale)
    names = None if classes is None else read_classes(classes)
    device = None if device is None else usable_device(device)
    server = {option: value for option, value in server.items() if value is not None}
    if weights is None and weights_key is not None:
        raise InputError("--weights-key picks from a checkpoint. Name the checkpoint with --weights.")
    if isinstance(model, str) and model.lower().startswith(("http://", "https://")):
        _refuse_threshold(threshold)
        if weights is not None:
            raise InputError("A server has its own weights. Leave out --weights.")
        from epsball.models.endpoint import connect

        return connect(model, _amended(Card(model), settings, names), **server)
    if server:
        raise InputError(f"{some(server)}: not an option for this model. Server options need a URL as MODEL.")

    checkpoint = None if weights is None else read_weights(weights, weights_key)
    if isinstance(model, str | os.PathLike):
        with PrivateGenerators():  # building a network draws its first weights
            model, card = _named(os.fspath(model), checkpoint, settings)
    else:
        card = Card(getattr(model, "__name__", type(model).__name__))
        model = _built(model, card.name, checkpoint, factory=inspect.isclass(model))
    if isinstance(model, Path) or _is_estimator(model):
        from epsball.models.estimators import adapt

        return adapt(model, _amended(card, settings, names), threshold=threshold)
    _refuse_threshold(threshold)
    if isinstance(model, Model):
        return _reused(model, settings, names, device)
    card = _amended(card, settings, names)
    front = Normalise.of(card.preprocessing)
    if not isinstance(model, nn.Module):
        return FunctionModel(model, card, device=device, prepare=front)
    if front is not None:
        home = next(model.parameters(), next(model.buffers(), front.mean)).device
        model = nn.Sequential(front.to(home), model)
    return TorchModel(model, card, device=device)


def _is_keras(model: Any) -> bool:
    return any(kind.__module__.partition(".")[0] in ("keras", "tf_keras") for kind in type(model).__mro__)


def _is_estimator(model: Any) -> bool:
    predicts = callable(getattr(model, "predict", None))
    return predicts and not (isinstance(model, nn.Module | Model) or _is_keras(model))


def _refuse_threshold(threshold: float | None) -> None:
    if threshold is not None:
        raise InputError(
            "--threshold is for scikit-learn, XGBoost and LightGBM models as they are loaded. Leave it out, "
            "or name a function that applies it and returns labels."
        )


def _named(text: str, weights: Weights | None, settings: dict[str, Any]) -> tuple[Any, Card]:
    kind, _, name = text.partition(":")
    if kind == "timm" and name:
        return load_timm(name, weights, settings)
    if kind == "hf" and name:
        return load_huggingface(name, weights, settings)
    if os.path.isdir(text):
        return load_huggingface(text, weights, settings)
    if Path(text).suffix.lower() in ESTIMATORS and ".py:" not in text and (not name or os.path.exists(text)):
        if weights is not None:
            raise InputError(f"{text} has its own weights. Leave out --weights.")
        return Path(text).expanduser(), Card(text)
    if text.endswith(".py"):
        raise InputError(f"Say which model in {text} to use, as in {text}:name.")
    if Path(text).suffix.lower() in CHECKPOINTS and not name:
        raise InputError(
            f"{text} holds weights, which need an architecture. Name one, as in "
            f"`timm:resnet18 --weights {text}` or `net.py:Net --weights {text}`."
        )
    if not kind or not name:
        raise InputError(f"Cannot tell what model {text!r} is. Give {KINDS}.")
    found = code.find(text)
    return _built(found, text, weights, factory=code.is_factory(found)), Card(text)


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
    if not (callable(model) or _is_estimator(model)):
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


def _amended(card: Card, settings: dict[str, Any], names: Names | None) -> Card:
    if settings:
        card = replace(card, preprocessing=overridden(card.preprocessing, settings))
    if names is None:
        return card
    known, given = len(card.classes or card.class_ids or ()), len(names.classes or ())
    if known and known != given:
        raise InputError(
            f"--classes gives {given} names, but {card.name} has {known} classes. Name each one."
        )
    return replace(card, classes=names.classes, class_ids=names.ids or card.class_ids)


def _reused(
    model: Model, settings: dict[str, Any], names: Names | None, device: torch.device | None
) -> Model:
    fixed = sorted(settings.keys() - {"resize", "crop"})
    if device is not None and (
        device.type != model.device.type or device.index not in (None, model.device.index)
    ):
        fixed.append("device")
    if fixed:
        raise InputError(
            f"{model.card.name} is loaded already, so its {some(fixed)} cannot change. "
            "Set that in the call to load_model that made it."
        )
    if settings or names:
        model = copy.copy(model)
        model.card = _amended(model.card, settings, names)
    return model
