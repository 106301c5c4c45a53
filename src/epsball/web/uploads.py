"""A visitor's file as a picture that the model takes. It is held in memory, and never written down."""

import base64
import io
from dataclasses import replace
from typing import Any, cast

import torch

from epsball.core.errors import InputError, ModelError
from epsball.data import images
from epsball.web.station import Opinion, Picture, Station

MOST_BYTES = 10 * 2**20
MOST_PIXELS = 50_000_000
MOST_SIDE = 512  # for a model that sets no size of its own


def read(station: Station, sent: Any) -> tuple[Picture, Opinion]:
    """`sent` is the page's message: the file's name and, unless it is too large, its content in base64."""
    if not isinstance(sent, dict) or not isinstance(sent.get("name"), str):
        raise InputError("No file arrived. Choose one again.")
    name, content = sent["name"][:80], sent.get("content")
    if not isinstance(content, str) or len(content) // 4 * 3 > MOST_BYTES + 2:
        raise InputError(f"{name} is larger than {MOST_BYTES >> 20} MB. Choose a smaller file.")
    known = station.pictures[0].x.shape if station.pictures else None
    fitting = station.model.card.preprocessing
    if known and not images.model_size(fitting) and not fitting.full_size:
        fitting = replace(fitting, resize=max(known[1:]), crop=(known[1], known[2]))
    try:
        with images.opened(cast(Any, io.BytesIO(base64.b64decode(content)))) as image:
            if image.width * image.height > MOST_PIXELS or max(image.size) > 50 * min(image.size):
                raise InputError("too large, or so thin that resizing would make it so")
            if fitting.full_size or not images.model_size(fitting):
                image.thumbnail((MOST_SIDE, MOST_SIDE))
            # Where nothing tells how many channels the model takes, only trying does.
            told = fitting.channels or (known and known[0])
            counts = [told] if told else [1, 3] if images.is_grey(image) else [3, 1]
            forms = [torch.from_numpy(images.pixels(image, fitting, count, name).copy()) for count in counts]
    except ValueError as error:
        raise InputError(
            f"{name} is not an image that this page can read. Choose a PNG, JPEG or WebP file "
            f"of up to {MOST_PIXELS // 10**6} million pixels."
        ) from error
    errors = []
    for x in forms:
        try:
            return (picture := Picture(x, name)), station.opinion(picture)
        except ModelError as error:
            errors.append(error)
    raise errors[0]
