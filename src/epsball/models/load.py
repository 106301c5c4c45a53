"""Whatever the user calls a model, as a `Model`."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.models.copies import open_exported
from epsball.models.fronts.full_size import FullSize
from epsball.models.function import FunctionModel
from epsball.models.keras import from_keras, is_keras
from epsball.models.loading.classes import Names, read_classes
from epsball.models.loading.files import GRAPHS
from epsball.models.loading.finding import find, is_estimator
from epsball.models.loading.weights import read_weights
from epsball.models.onnx import OnnxModel
from epsball.models.preprocessing import Normalise, overridden, parse_settings
from epsball.models.torch import TorchModel, usable_device
from epsball.models.variation import Variation, Varied
from epsball.models.wording import some

RECORDED = ("scale", "mean", "std", "resize", "crop", "full_size", "vary")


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
    vary: Any = None,
    **server: Any,
) -> Model:
    """Ready a model for auditing, with its preprocessing and class names.

    Args:
        model: A torch module, a Keras model, an estimator, a function (torch, NumPy or JAX) from a batch to
            scores or labels, `file.py:name`, `package.module:name`, `timm:NAME`, `hf:NAME`, a saved hub
            folder, a model's file (such as `.onnx`, `.pt2`, `.keras` or `.skops`), or a URL.
        weights: A safetensors file, a state dict, a training checkpoint, or a file with one of those.
        weights_key: Which weights to take from a checkpoint that holds several, such as `state_dict_ema`.
        mean, std, scale: The model is given `(x * scale - mean) / std`; eps stays in the units of `x`.
        resize, crop: For image files. One number resizes the shorter side; two are height and width.
        classes: Names in the model's order: a list, comma-separated text, a file, or `"imagenet"`.
        device: Where to run it; by default, where it is.
        threshold: For an estimator with two classes, the probability from which it gives the second.
        trust: Allow files that are unpickled, and a hub repository's own code. Both can run anything.
        full_size: Perturb image files as they are stored, through the resize and crop.
        vary: Examples must hold under these changes, as in `"shift=2,turn=5,light=0.1"` or a dictionary.
        **server: For a URL, how to talk to it.
    """
    settings = parse_settings(mean=mean, std=std, resize=resize, crop=crop, scale=scale)
    variation = None if vary is None else Variation.parse(vary)
    names = None if classes is None else read_classes(classes)
    device = None if device is None else usable_device(device)
    server = {option: value for option, value in server.items() if value is not None}
    if weights is None and weights_key is not None:
        raise InputError("--weights-key picks from a checkpoint. Name the checkpoint with --weights.")
    if isinstance(model, str) and model.lower().startswith(("http://", "https://")):
        _refuse_threshold(threshold)
        if weights is not None:
            raise InputError("A server has its own weights. Leave out --weights.")
        if full_size or variation:
            raise InputError("--full-size and --vary need a model that runs here, not one on a server.")
        from epsball.models.endpoint import connect

        return connect(model, _amended(Card(model), settings, names), **server)
    if server:
        raise InputError(f"{some(server)}: not an option for this model. Server options need a URL as MODEL.")

    checkpoint = None if weights is None else read_weights(weights, weights_key)
    model, card = find(model, checkpoint, settings, trust)
    if isinstance(model, Model):
        _refuse_threshold(None if threshold == model.card.threshold else threshold)
        opened = _reused(model, settings, names, device)
    else:
        opened = _adapted(model, _amended(card, settings, names), device, threshold, trust)
    if full_size and not opened.card.preprocessing.full_size:
        opened = FullSize(opened)
    if variation and opened.card.preprocessing.vary != str(variation):
        opened = Varied(opened, variation)
    return opened


def load_as_recorded(model: Any, recorded: Card, **given: Any) -> Model:
    """The model with the options that a saved result records, where `given` leaves them open.

    `trust` is never among those: it must come from whoever does the checking.
    """
    given = {option: value for option, value in given.items() if value is not None and value is not False}
    opened = load_model(model, **given)
    wanted, has = vars(recorded.preprocessing), vars(opened.card.preprocessing)
    missing = {option: wanted[option] for option in RECORDED if wanted[option] != has[option]}
    if recorded.threshold != opened.card.threshold:
        missing["threshold"] = recorded.threshold
    if recorded.classes and not opened.card.classes:
        missing["classes"] = list(recorded.classes)
    return load_model(model, **missing | given) if missing.keys() - given.keys() else opened


def _adapted(
    model: Any, card: Card, device: torch.device | None, threshold: float | None, trust: bool
) -> Model:
    suffix = model.suffix.lower() if isinstance(model, Path) else None
    if is_estimator(model) or suffix not in (None, *GRAPHS):
        from epsball.models.estimators import adapt

        return adapt(model, replace(card, threshold=threshold), threshold=threshold, trust=trust)
    _refuse_threshold(threshold)
    if suffix:
        return (
            OnnxModel(model, card, device) if suffix == ".onnx" else open_exported(model, card, device, trust)
        )
    if is_keras(model):
        model, card = from_keras(model, card)
    front = Normalise.of(card.preprocessing)
    if not isinstance(model, nn.Module):
        return FunctionModel(model, card, device=device, prepare=front)
    if front is not None:
        home = next(model.parameters(), next(model.buffers(), front.mean)).device
        model = nn.Sequential(front.to(home), model)
    return TorchModel(model, card, device=device)


def _refuse_threshold(threshold: float | None) -> None:
    if threshold is not None:
        raise InputError(
            "--threshold is for scikit-learn, XGBoost and LightGBM models as they are loaded. Leave it out, "
            "or name a function that applies it and returns labels."
        )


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
    fixed = sorted(settings.keys() - (set() if model.card.preprocessing.full_size else {"resize", "crop"}))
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
