"""The user's preprocessing settings, and the layer that applies them inside the model."""

import math
import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.model import Preprocessing


def parse_settings(*, mean: Any, std: Any, resize: Any, crop: Any, scale: Any) -> dict[str, Any]:
    """The fields of `Preprocessing` that the user set, from numbers or their text."""
    fields: dict[str, Any] = {}
    if mean is not None:
        fields["mean"] = _numbers("mean", mean, "0.485,0.456,0.406")
    if std is not None:
        fields["std"] = _numbers("std", std, "0.229,0.224,0.225")
        if min(fields["std"]) <= 0:
            raise InputError(f"--std must be above 0, not {std}. Inputs are divided by it.")
    if scale is not None:
        fields["scale"], *rest = _numbers("scale", scale, "255")
        if rest or fields["scale"] <= 0:
            raise InputError(f"--scale must be one number above 0, such as 255, not {scale}.")
    if resize is not None:
        sides = _sides("resize", resize)
        fields["resize"] = sides[0] if len(sides) == 1 else sides
    if crop is not None:
        sides = _sides("crop", crop)
        fields["crop"] = (sides[0], sides[-1])
    return fields


def overridden(stock: Preprocessing, fields: dict[str, Any]) -> Preprocessing:
    if not fields:
        return stock
    new = replace(stock, **fields)
    counts = {len(values) for values in (new.mean, new.std) if values} - {1}
    if len(counts | ({new.channels} if new.channels and counts else set())) > 1:
        takes = f", and the model takes {new.channels} channels" if new.channels else ""
        raise InputError(
            f"The mean is {new.mean} and the std is {new.std}{takes}. "
            "Give --mean and --std one number each, or one per channel."
        )
    if new.resize and new.crop and fields.keys() & {"resize", "crop"}:
        sides = (new.resize, new.resize) if isinstance(new.resize, int) else new.resize
        if min(new.crop) > min(sides) or max(new.crop) > max(sides):
            raise InputError(
                f"Images would be resized to {new.resize}, which is smaller than the crop of {new.crop}. "
                "Give both --resize and --crop, with the crop no larger."
            )
    return replace(new, channels=3) if counts == {3} else new


def _numbers(setting: str, given: Any, example: str) -> tuple[float, ...]:
    try:
        parts = re.split(r"[,\s]+", given.strip("()[] ")) if isinstance(given, str) else None
        values = [float(part) for part in parts] if parts else given
        numbers = tuple(torch.as_tensor(values, dtype=torch.float64).flatten().tolist())
    except TypeError, ValueError, RuntimeError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"Cannot read --{setting} {given}. Write it as in --{setting} {example}.")
    return numbers


def _sides(setting: str, given: Any) -> tuple[int, ...]:
    sides = _numbers(setting, re.sub("[xX×]", ",", given) if isinstance(given, str) else given, "224")
    if len(sides) > 2 or not all(side >= 1 and side.is_integer() for side in sides):
        raise InputError(f"--{setting} takes whole pixels, as in 224 or 224x192 (height first), not {given}.")
    return tuple(int(side) for side in sides)


class Normalise(nn.Module):
    """(x * scale - mean) / std. It sits inside the model, so that eps stays in the data's own units."""

    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.scale = preprocessing.scale
        mean, std = torch.broadcast_tensors(
            torch.tensor(preprocessing.mean or (0.0,)), torch.tensor(preprocessing.std or (1.0,))
        )
        self.register_buffer("mean", mean.clone())
        self.register_buffer("std", std.clone())

    @classmethod
    def of(cls, preprocessing: Preprocessing) -> Normalise | None:
        needed = preprocessing.scale != 1 or preprocessing.mean or preprocessing.std
        return cls(preprocessing) if needed else None

    def forward(self, x: Tensor) -> Tensor:
        shape = self._shape(x)
        x = x if self.scale == 1 else x * self.scale
        return (x - self.mean.to(x).view(shape)) / self.std.to(x).view(shape)

    def _shape(self, x: Tensor) -> tuple[int, ...]:
        channels = len(self.mean)
        # A grey image is broadcast to every channel, which is what converting it to RGB does.
        if channels == 1 or x.shape[1] == channels or (x.dim() == 4 and x.shape[1] == 1):
            return (channels,) + (1,) * (x.dim() - 2)
        if x.shape[-1] == channels:
            return (channels,)
        raise InputError(
            f"The mean and std have {channels} values, but an input has shape {tuple(x.shape[1:])}. "
            "Give --mean and --std one number each, or one per channel."
        )
