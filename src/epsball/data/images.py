"""One image: read as a person sees it, then resized and cropped as the model's own library would."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from epsball.core.errors import InputError
from epsball.core.model import Preprocessing
from epsball.models.fronts.resizing import MOST_PIXELS, check_size, fitted
from epsball.models.wording import cause

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm"}
# Pillow picks a decoder by content, and some of its others start outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def is_image_name(path: str | os.PathLike[str]) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES


def model_size(preprocessing: Preprocessing) -> tuple[int, int] | None:
    """The height and width at which every image ends up, if the preprocessing fixes them."""
    if preprocessing.full_size:
        return None
    return preprocessing.crop or (preprocessing.resize if isinstance(preprocessing.resize, tuple) else None)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The image with only its header read. Faults in decoding it inside the block are explained too."""
    Image.init()
    try:
        with Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            check_size(image.height, image.width, str(path))
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has over {MOST_PIXELS:,} pixels. Shrink it, or remove it.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(
            f"Cannot read the image {path} ({cause(error)}). Replace it, or remove it."
        ) from error


class Header(NamedTuple):
    size: tuple[int, int]  # height and width, as stored
    grey: bool


def header(path: Path) -> Header:
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        opened(path) as image,
    ):
        return Header((image.height, image.width), is_grey(image))


def is_grey(image: Image.Image) -> bool:
    if image.mode != "P":
        return image.mode in GREY_MODES
    colours = np.asarray(image.convert("RGBA"))
    return bool((colours[..., :1] == colours[..., 1:3]).all())


def pixels(
    image: Image.Image, preprocessing: Preprocessing, channels: int, name: str, behind: str = "white"
) -> np.ndarray:
    """uint8, channels first. `behind` is the colour that shows through transparency."""
    image = _eight_bit(_upright(image), name)
    if channels != 4 and image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, behind), image.convert("RGBA"))
    modes = {1: "L", 3: "RGB", 4: "RGBA"}
    if channels not in modes:
        raise InputError(f"The model takes {channels} channels, which images do not have. Give arrays.")
    image = image if image.mode == modes[channels] else image.convert(modes[channels])
    cropped_already = (image.height, image.width) == model_size(preprocessing)  # as a saved example is
    if not (cropped_already or preprocessing.full_size):
        image = fitted(image, preprocessing, name)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def check_same_shape(shape: tuple[int, ...], name: str, first: tuple[int, ...], first_name: str) -> None:
    if shape != first:
        raise InputError(
            f"Images differ in size: {first_name} comes to {first[1]}x{first[2]} and {name} to "
            f"{shape[1]}x{shape[2]}. Give the model's own sizes, as in --resize 256 --crop 224, "
            "or both sides, as in --resize 224x224."
        )


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with suppress(SyntaxError):  # Pillow's word for damaged EXIF data, which viewers pass over too
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # else it would only make a copy
            return ImageOps.exif_transpose(image) or image
    return image


def _eight_bit(image: Image.Image, name: str) -> Image.Image:
    """Pillow's own conversion clips deep images at 255, which turns them white."""
    if image.mode[0] not in "IF":
        return image
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise InputError(
            f"{name} has values outside 0 to {white}. Save it with 8 or 16 bits, or as an array."
        )
    grey = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
