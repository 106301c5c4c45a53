"""Models from timm: by name, from the hub, or from a local folder."""

import difflib
import json
import math
from pathlib import Path
from typing import Any

from torch import nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Preprocessing
from epsball.models.loading.classes import Names, imagenet
from epsball.models.loading.weights import Weights, read_weights
from epsball.models.text import read_text
from epsball.models.wording import explaining, need, some

WEIGHT_FILES = ("*.safetensors", "*.bin", "*.pth", "*.pt", "*.pth.tar")


def load_timm(name: str, weights: Weights | None, settings: dict[str, Any]) -> tuple[nn.Module, Card]:
    """`settings` are the preprocessing fields that the user set, which the caller applies."""
    timm = need("timm", "hub")
    folder = Path(name).expanduser()
    own_weights = weights is not None
    mend = "Check the name and the network, or give a local folder or --weights FILE."
    with explaining(f"Cannot load timm:{name}", mend):
        if (folder / "config.json").is_file():
            architecture, options = _read_config(folder)
            weights = weights or read_weights(_weights_file(folder), None)
        else:
            architecture, options = _known_name(timm, name), {}
        if weights is None:
            module = timm.create_model(architecture, pretrained=True)
        else:
            module = _fitted(timm, architecture, options, weights, settings.get("crop"))
    if not module.num_classes:
        raise InputError(
            f"timm:{name} has no classification head. Name a fine-tuned model, or add --weights."
        )
    sized = {"resize", "crop"} <= settings.keys()
    preprocessing = _preprocessing(timm.data.resolve_model_data_config(module), sized)
    names = _names(timm, module, own_weights, stock=weights is None and "/" not in name.removeprefix("timm/"))
    return module.eval(), Card(f"timm:{name}", *names, preprocessing)


def _preprocessing(settings: dict[str, Any], sized: bool) -> Preprocessing:
    """What timm's `transforms_imagenet_eval` does with these settings."""
    channels, height, width = settings["input_size"]
    scaled = (math.floor(height / settings["crop_pct"]), math.floor(width / settings["crop_pct"]))
    squash = settings["crop_mode"] == "squash"
    if not (sized or squash) and (settings["crop_mode"] == "border" or height != width):
        raise InputError(
            f"This model fits images to {height}x{width} in a way that epsball does not reproduce. Give "
            f"--resize {height}x{width} --crop {height}x{width}, which leaves images of that size alone."
        )
    return Preprocessing(
        resize=scaled if squash else scaled[0],
        crop=(height, width),
        interpolation=settings["interpolation"],
        channels=channels,
        mean=tuple(settings["mean"]),
        std=tuple(settings["std"]),
    )


def _known_name(timm: Any, name: str) -> str:
    if timm.is_model(name.removeprefix("timm/")):
        return name.removeprefix("timm/")
    if name.startswith((".", "/", "~")) or Path(name).is_dir():
        raise InputError(f"There is no {Path(name) / 'config.json'}. Give the folder that timm saved.")
    if "/" in name:
        return "hf-hub:" + name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    close = difflib.get_close_matches(name.split(".")[0], timm.list_models())
    mend = f"Did you mean {some(close)}?" if close else "timm.list_models() gives the names."
    raise InputError(f"timm has no model called {name!r}. {mend}")


def _read_config(folder: Path) -> tuple[str, dict[str, Any]]:
    """The architecture and its options. Only recent versions of timm read a folder themselves."""
    config = json.loads(read_text(folder / "config.json"))
    if "architecture" not in config:
        raise InputError(f"{folder / 'config.json'} names no timm architecture. Try hf:{folder}.")
    described = config.get("pretrained_cfg", config) | config
    keys = ("input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std")
    overlay = {key: described[key] for key in keys if described.get(key)}
    overlay |= {key: described.get(key) for key in ("label_names", "label_descriptions")}
    return config["architecture"], {**(config.get("model_args") or {}), "pretrained_cfg_overlay": overlay}


def _weights_file(folder: Path) -> Path:
    files = next((found for pattern in WEIGHT_FILES if (found := sorted(folder.glob(pattern)))), [])
    files = [file for file in files if file.stem in ("model", "pytorch_model")] or files
    if len(files) != 1:
        held = f"several checkpoints ({some(file.name for file in files)})" if files else "no weights"
        raise InputError(f"{folder} holds {held}. Name the file with --weights.")
    return files[0]


def _fitted(timm: Any, architecture: str, options: dict[str, Any], weights: Weights, crop: Any) -> nn.Module:
    """The architecture with the checkpoint's number of classes and channels, and its weights."""
    module = timm.create_model(architecture, pretrained=False, **options)
    wanted = module.state_dict()
    found = weights.matched(wanted)
    changes: dict[str, Any] = {}
    stock = module.pretrained_cfg
    if crop and stock.get("fixed_input_size") and crop != tuple(stock["input_size"][1:]):
        changes["img_size"] = crop  # a transformer has weights for each position
    for option, layer, axis in (("num_classes", "classifier", 0), ("in_chans", "first_conv", 1)):
        layers = stock.get(layer) or ""
        key = f"{layers if isinstance(layers, str) else layers[0]}.weight"
        if key in found and key in wanted and found[key].shape[axis] != wanted[key].shape[axis]:
            changes[option] = found[key].shape[axis]
    if changes:
        module = timm.create_model(architecture, pretrained=False, **options | changes)
    weights.load_into(module)
    config = module.pretrained_cfg
    if channels := (options | changes).get("in_chans"):
        config["input_size"] = (channels, *config["input_size"][1:])
        for key in ("mean", "std"):
            if len(config[key]) != channels:  # colour statistics say nothing of how this one was trained
                config[key] = (sum(config[key]) / len(config[key]),)
    return module


def _names(timm: Any, module: Any, own_weights: bool, stock: bool) -> Names:
    config = module.pretrained_cfg
    labels, described = config.get("label_names"), config.get("label_descriptions") or {}
    if not own_weights and labels and len(labels) == module.num_classes:
        labels = [labels[str(n)] for n in range(len(labels))] if isinstance(labels, dict) else labels
        if isinstance(described, dict) and described:
            return Names(tuple(str(described.get(each, each)) for each in labels), tuple(map(str, labels)))
        return Names(tuple(map(str, labels)))
    subset = timm.data.infer_imagenet_subset(module)
    if subset is None:
        return Names()
    # A head of ImageNet's size may have been trained on anything, so it gets no names. The ids are safe:
    # they come into play only for folders named by them.
    return imagenet(subset) if stock else Names(None, imagenet(subset).ids)
