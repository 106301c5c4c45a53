"""Image classifiers from transformers: a hub name or a local folder."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Preprocessing
from epsball.models.loading.classes import Names, imagenet
from epsball.models.loading.timm import load_timm
from epsball.models.loading.weights import WRAPPERS, Weights
from epsball.models.wording import check_trusted, explaining, need, some

INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by Pillow's numbers

TENSOR_BACKENDS = ("TorchvisionBackend", "BaseImageProcessorFast")


class BlueFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.flip(1)


def load_huggingface(
    name: str, weights: Weights | None, settings: dict[str, Any], trust: bool
) -> tuple[Any, Card]:
    """`settings` are the preprocessing fields that the user set, which the caller applies."""
    folder = Path(name).expanduser()
    local = folder.is_dir()
    if (local or name.startswith((".", "/", "~"))) and not (folder / "config.json").is_file():
        raise InputError(f"There is no {folder / 'config.json'}. Give the folder that save_pretrained wrote.")
    transformers = need("transformers", "hub")
    place = str(folder) if local else name
    access = {"local_files_only": local, "trust_remote_code": trust}
    mend = "Check its files." if local else "Check the name and the network, or give a local folder."
    with explaining(f"Cannot load hf:{name}", mend), _quiet(transformers.logging):
        described, _ = transformers.PretrainedConfig.get_config_dict(place, local_files_only=local)
        if "architecture" in described and described.get("model_type") in (None, "timm_wrapper"):
            return load_timm(name, weights, settings)
        if "auto_map" in described and described.get("model_type") not in transformers.CONFIG_MAPPING:
            check_trusted(f"hf:{name} needs code from its repository", trust)
        config = transformers.AutoConfig.from_pretrained(place, **access)
        module = _classifier(transformers, place, config, weights, local, trust)
        processor = None
        if not local or any(folder.glob("*processor_config.json")):
            processor = transformers.AutoImageProcessor.from_pretrained(place, **access)
    if processor is None and not {"mean", "std", "scale"} & settings.keys():
        raise InputError(
            f"{folder} has no preprocessor_config.json, so its preprocessing is unknown. Save the image "
            "processor there, or give --mean and --std (0 and 1 for none), with any --resize and --crop."
        )
    channels = getattr(config, "num_channels", 3)
    preprocessing = _preprocessing(processor, channels) if processor else Preprocessing(channels=channels)
    preprocessing = replace(preprocessing, floor_crop=True)
    names = _names(config, own_weights=weights is not None)
    if getattr(processor, "do_flip_channel_order", False):
        module = nn.Sequential(BlueFirst(), module)
    return module.eval(), Card(f"hf:{name}", *names, preprocessing)


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Hold back the library's progress bars and load report: what matters in them is raised here."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _classifier(
    transformers: Any, place: str, config: Any, weights: Weights | None, local: bool, trust: bool
) -> Any:
    kinds = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), None)
    if trust and (own := getattr(config, "auto_map", {}).get("AutoModelForImageClassification")):
        fetch = transformers.dynamic_module_utils.get_class_from_dynamic_module
        kinds = fetch(own, place, local_files_only=local)
    if kinds is None:
        raise InputError(f"hf:{place} is a {config.model_type} model. Name one that classifies images.")
    kinds = kinds if isinstance(kinds, tuple | list) else (kinds,)
    kind = next((each for each in kinds if each.__name__ in (config.architectures or ())), kinds[0])
    options = {"config": config, "output_loading_info": True, "ignore_mismatched_sizes": True}
    if weights is None:
        module, report = kind.from_pretrained(place, local_files_only=local, **options)
    else:
        tensors = _unwrapped(weights, kind.base_model_prefix)
        heads = [t for key, t in tensors.items() if "classifier" in key.split(".")[0] and t.dim() == 2]
        if heads:
            config.num_labels = len(heads[-1])
        # The library's own loader knows the names that its earlier versions gave to the layers.
        module, report = kind.from_pretrained(None, state_dict=tensors, **options)
    missing = sorted(report["missing_keys"])
    misshapen = sorted(key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
    if weights is not None:
        extra = sorted(key for key in report["unexpected_keys"] if "pooler" not in key)
        weights.refuse(missing, extra, misshapen)
    elif missing or misshapen:
        raise InputError(
            f"hf:{place} has no fitting weights for {some(missing + misshapen, 3)}, which would be left "
            "random. Name a model that was fine-tuned for classification, or add --weights FILE."
        )
    return module


def _unwrapped(weights: Weights, backbone: str) -> dict[str, Tensor]:
    """The tensors without whatever a trainer put before the backbone's name."""
    names = [WRAPPERS.sub("", name) for name in weights.tensors]
    start = next((name[name.index(f"{backbone}.") :] for name in names if f"{backbone}." in name), None)
    return weights.matched({start: None} if start else {})


def _preprocessing(processor: Any, channels: int) -> Preprocessing:
    def setting(key: str) -> Any:
        return getattr(processor, key, None)

    def per_channel(key: str, default: float) -> list[float]:
        values = setting(key) if setting("do_normalize") else default
        return list(values) if isinstance(values, list | tuple) else [values] * channels

    mean, std = per_channel("image_mean", 0.0), per_channel("image_std", 1.0)
    # EfficientNet's processor subtracts 1 after rescaling, and divides by the std twice.
    if setting("do_rescale") and setting("rescale_offset"):
        mean = [value + 1 for value in mean]
    if setting("include_top"):
        std = [value * again for value, again in zip(std, setting("image_std"), strict=True)]
    resize, crop = _geometry(processor)
    resample = setting("resample")
    resample = getattr(resample, "value", 2 if resample is None else resample)
    return Preprocessing(
        resize=resize,
        crop=crop,
        interpolation=resample if isinstance(resample, str) else INTERPOLATIONS[resample],
        by_torch=any(kind.__name__ in TENSOR_BACKENDS for kind in type(processor).__mro__),
        channels=channels,
        scale=round(255 * setting("rescale_factor"), 6) if setting("do_rescale") else 255.0,
        mean=tuple(mean),
        std=tuple(std),
    )


def _geometry(processor: Any) -> tuple[Any, tuple[int, int] | None]:
    """The resize and crop. Three families of processor give `size` a meaning of their own."""
    family = type(processor).__name__
    crop = None
    if getattr(processor, "do_center_crop", False):
        crop = (processor.crop_size["height"], processor.crop_size["width"])
    if not getattr(processor, "do_resize", False):
        return None, crop
    side, height, width = (processor.size.get(key) for key in ("shortest_edge", "height", "width"))
    if family.startswith("ConvNext") and side:
        return (int(side / processor.crop_pct) if side < 384 else (side, side)), crop or (side, side)
    if family.startswith("Levit") and side:
        return int(256 / 224 * side), crop
    if family.startswith("PoolFormer") and (share := processor.crop_pct):
        square = side or height == width
        return (int((side or height) / share) if square else (int(height / share), int(width / share))), crop
    return side or (height, width), crop


def _names(config: Any, own_weights: bool) -> Names:
    labels = tuple(str(config.id2label[number]) for number in sorted(config.id2label))
    if labels[0] == "LABEL_0":  # the library's placeholder
        return Names()
    ids = None
    if len(labels) == 1000 and importlib.util.find_spec("timm"):
        known = imagenet()
        pairs = zip(labels, known.classes or (), strict=True)
        # Publishers spell a few of ImageNet's names differently.
        if sum(ours.split(",")[0] == theirs.split(",")[0] for ours, theirs in pairs) > 950:
            ids = known.ids
    return Names(None if own_weights or len(labels) < 2 else labels, ids)
