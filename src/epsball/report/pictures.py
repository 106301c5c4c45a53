"""Rows of image data as pictures, and the names of their files."""

import re
from pathlib import PurePath

import numpy as np
import torch
from PIL import Image

from epsball.core.result import Outcome, Setup
from epsball.core.space import LEVELS, Layout


def has_pictures(outcome: Outcome) -> bool:
    return outcome.setup.image and outcome.examples.ndim > 2


def in_units(row: np.ndarray) -> np.ndarray:
    """A row on the scale of the distances."""
    return row / LEVELS if row.dtype == np.uint8 else row.astype(np.float64)


def channels_last(row: np.ndarray, setup: Setup) -> np.ndarray:
    return Layout(setup.layout).to_space(torch.from_numpy(np.array(row[None])))[0].movedim(0, -1).numpy()


def to_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(shares.clip(0, 1) * LEVELS).astype(np.uint8)


def display_range(image: np.ndarray, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """The values drawn as black and the span up to white: the bounds or, without any, the image's own."""
    ends = []
    for bound, extreme in zip(setup.bounds, (np.min, np.max), strict=True):
        values = np.ravel(np.asarray(np.nan if bound is None else bound, float))
        if not np.isfinite(values).all():
            values = extreme(image, keepdims=True).ravel()
        # Bounds come channels first, and differ by channel in normalised images.
        ends.append(extreme(values.reshape(min(len(values), image.shape[-1]), -1), axis=1))
    return ends[0], np.maximum(ends[1] - ends[0], 1e-30)


def pixels(row: np.ndarray, setup: Setup) -> np.ndarray:
    """[height, width, channels] bytes."""
    image = channels_last(row, setup)
    if image.dtype == np.uint8:
        return image
    low, span = display_range(image, setup)
    return to_bytes((image.astype(np.float64) - low) / span)


def picture(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values)


def picture_names(outcome: Outcome) -> dict[int, str]:
    """A file name for each example that fools the model, by position. Users' text cannot steer the path."""
    if not has_pictures(outcome):
        return {}

    def safe(text: str, length: int) -> str:
        return re.sub(r"\W+", "-", text)[:length].strip("-")

    each, width, names = outcome.samples, len(str(outcome.inputs - 1)), {}
    for at in np.flatnonzero(each.fooled).tolist():
        stem = safe(PurePath(outcome.files[at]).stem, 24) if outcome.files else ""
        label, became = (safe(outcome.class_name(int(c[at])), 16) for c in (each.label, each.prediction))
        names[at] = "_".join(filter(None, [f"{at:0{width}}", stem, label, "as", became])) + ".png"
    return names
