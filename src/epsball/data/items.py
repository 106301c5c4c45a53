"""What a dataset or a loader gives, as batches of inputs and labels."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from PIL import Image
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.data import images
from epsball.data.arrays import as_tensor, check_rows, stacked
from epsball.models.generators import PrivateGenerators
from epsball.models.wording import explaining, some

INPUT_KEYS = ("x", "pixel_values", "image", "images", "img", "input", "inputs", "features", "data")
LABEL_KEYS = ("y", "label", "labels", "target", "targets", "class", "fine_label")
ITEMS_PER_BATCH = 64

Pair = tuple[Any, Any]  # inputs, and their labels or None


def is_item(value: Any) -> bool:
    """Whether it is what a Dataset gives, and not a plain row of numbers."""
    if isinstance(value, tuple) and value:
        return isinstance(value[0], Image.Image | list) or getattr(value[0], "ndim", 0) > 0
    return isinstance(value, Image.Image | Mapping)


def split(item: Any) -> Pair:
    """An item's, or a batch's, inputs and labels."""
    if isinstance(item, Mapping):
        inputs = next((key for key in INPUT_KEYS if key in item), None)
        if inputs is None:
            raise InputError(f"The data has the keys {some(item)}. Call the inputs x and the labels y.")
        return item[inputs], next((item[key] for key in LABEL_KEYS if key in item), None)
    if isinstance(item, tuple | list) and item and not isinstance(item[0], int | float):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def guarded(read: Callable[[], Iterator[Pair]], name: str, seed: int) -> Iterator[tuple[Tensor, Any]]:
    """Run the user's loading code on generators of its own, and explain its failures."""
    generators = PrivateGenerators(seed)
    pairs = chain.from_iterable(start() for start in [read])  # starting it draws random numbers too
    shape = None
    while True:
        with explaining(f"Reading {name} failed", "Check that it can be iterated."), generators:
            pair = next(pairs, None)
        if pair is None:
            return
        x = pair[0] if isinstance(pair[0], Tensor) else stacked(pair[0])
        check_rows(tuple(x.shape), x.dtype)
        shape = tuple(x.shape[1:]) if shape is None else shape
        if tuple(x.shape[1:]) != shape:
            raise InputError(
                f"{name} gives inputs of shapes {shape} and {tuple(x.shape[1:])}. Make them alike."
            )
        if len(x):
            yield as_tensor(x), pair[1]


def collated(items: Iterator[Any], card: Card) -> Iterator[Pair]:
    """Items in batches. PIL images are treated as image files are."""
    channels = card.preprocessing.channels
    first = None
    while pairs := [split(item) for item in islice(items, ITEMS_PER_BATCH)]:
        rows, labels = (list(column) for column in zip(*pairs, strict=True))
        if isinstance(rows[0], Image.Image):
            needed = card.preprocessing.channels or (1 if all(map(images.is_grey, rows)) else 3)
            channels = channels or needed
            if needed > channels:
                raise InputError(
                    "The dataset starts grey and goes on in colour. Convert its images to one mode."
                )
            rows = [images.pixels(image, card.preprocessing, channels, "An image") for image in rows]
            first = first or rows[0].shape
            for row in rows:
                images.check_same_shape(row.shape, "another", first, "the first")
        yield stacked(rows), None if labels[0] is None else labels
