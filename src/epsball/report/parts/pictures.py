"""Rows of image data as pictures, and the names of their files."""

import io
import re
from functools import cache
from pathlib import PurePath

import numpy as np
import torch
from PIL import Image

from epsball.core.result import Outcome, Setup
from epsball.core.space import LEVELS, Layout
from epsball.report.parts.phrases import short_names


def has_pictures(outcome: Outcome) -> bool:
    return outcome.setup.image and outcome.examples.ndim > 2


def in_units(row: np.ndarray) -> np.ndarray:
    """A row on the scale of the distances."""
    return row / LEVELS if row.dtype == np.uint8 else row.astype(np.float64)


def channels_last(row: np.ndarray, setup: Setup) -> np.ndarray:
    return Layout(setup.layout).to_space(torch.from_numpy(np.array(row[None])))[0].movedim(0, -1).numpy()


def to_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(shares.clip(0, 1) * LEVELS).astype(np.uint8)


def brightness(rows: np.ndarray, setup: Setup) -> np.ndarray:
    """0 for black and 1 for white: the bounds or, where there are none, the rows' own extremes."""
    low, high = (np.asarray(np.nan if end is None else end, float) for end in setup.bounds)
    low, high = np.where(np.isfinite(low), low, rows.min()), np.where(np.isfinite(high), high, rows.max())
    return (rows - low) / np.maximum(high - low, 1e-30)


def pixels(row: np.ndarray, setup: Setup) -> np.ndarray:
    """[height, width, channels] bytes."""
    return channels_last(row if row.dtype == np.uint8 else to_bytes(brightness(row, setup)), setup)


def picture(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values)


def png(values: np.ndarray, side: int | None = None) -> bytes:
    """Of [height, width, channels] bytes, shrunk to `side` if they are larger."""
    image, file = picture(values), io.BytesIO()
    image.thumbnail((side, side) if side else image.size)
    image.save(file, "png", compress_level=1)
    return file.getvalue()


def picture_names(outcome: Outcome) -> dict[int, str]:
    """A file name for each example that fools the model, by position. Users' text cannot steer the path."""
    if not has_pictures(outcome):
        return {}

    def safe(text: str, length: int) -> str:
        return re.sub(r"\W+", "-", text)[:length].strip("-")

    short = short_names(outcome)
    name = cache(lambda number: safe(short(number), 16))
    each, width, names = outcome.samples, len(str(outcome.inputs - 1)), {}
    for at in np.flatnonzero(each.fooled & (each.prediction != each.label)).tolist():
        stem = safe(PurePath(outcome.files[at]).stem, 24) if outcome.files else ""
        label, became = name(each.label[at]), name(each.prediction[at])
        names[at] = "_".join(filter(None, [f"{at:0{width}}", stem, label, "as", became])) + ".png"
    return names
