"""Resizing and cropping one image, as the model's own library does with Pillow."""

from PIL import Image

from epsball.core.errors import InputError
from epsball.core.model import Preprocessing

MOST_PIXELS = 89_000_000  # just under where Pillow starts to warn


def check_size(height: int, width: int, name: str) -> None:
    if height * width > MOST_PIXELS:
        raise InputError(f"{name} is {height}x{width}, over {MOST_PIXELS:,} pixels. Shrink it, or remove it.")


def resized_size(size: tuple[int, int], preprocessing: Preprocessing) -> tuple[int, int]:
    """Height and width, as in `size`."""
    resize = preprocessing.resize
    if isinstance(resize, int):
        return int(resize * size[0] / min(size)), int(resize * size[1] / min(size))
    return resize or size


def crop_start(side: int, cropped: int, preprocessing: Preprocessing) -> int:
    margin = side - cropped
    if preprocessing.floor_crop:
        return margin // 2
    return round(margin / 2) if margin >= 0 else -(-margin // 2)  # a small image is padded with black


def resampling(preprocessing: Preprocessing) -> Image.Resampling:
    return Image.Resampling[preprocessing.interpolation.upper()]


def fitted(image: Image.Image, preprocessing: Preprocessing, name: str) -> Image.Image:
    if preprocessing.resize:
        size = resized_size((image.height, image.width), preprocessing)
        check_size(*size, f"{name}, once resized,")
        image = image.resize(size[::-1], resampling(preprocessing))
    if not (crop := preprocessing.crop):
        return image
    check_size(*crop, "The crop")
    top, left = (
        crop_start(image.height, crop[0], preprocessing),
        crop_start(image.width, crop[1], preprocessing),
    )
    return image.crop((left, top, left + crop[1], top + crop[0]))
