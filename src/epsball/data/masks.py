"""Reading a mask: true, or white, where a change is allowed."""

import os
import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.core.source import Source
from epsball.data import folders, images, npz
from epsball.models.wording import some


def read_mask(given: Any, card: Card, source: Source) -> np.ndarray:
    """From an array, an .npy file, an image, a list of images, or a folder of them."""
    if source.records is not None:
        raise InputError(
            "A mask is for images and arrays. For a table, list `fixed` columns in --constraints."
        )
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        if not path.exists():
            raise InputError(f"There is no mask {str(path)!r}. Check the path.")
        if not path.is_dir():
            return allowed(npz.map_npy(path)) if path.suffix.lower() == ".npy" else picture(path, card)
        given = files_for(path, source)
    if isinstance(given, Image.Image):
        return picture(given, card)
    if isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike | Image.Image):
        pictures = [picture(each, card) for each in given]
        if len({each.shape for each in pictures}) > 1:
            raise InputError("The masks differ in size. Make each as large as its input.")
        return np.stack(pictures)
    return allowed(given.detach().cpu().numpy() if isinstance(given, Tensor) else np.asarray(given))


def allowed(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1, 255)).all():
        raise InputError("A mask holds true or 1 where a change is allowed, and false or 0 elsewhere.")
    return np.asarray(values != 0)


def picture(given: Image.Image | str | os.PathLike[str], card: Card) -> np.ndarray:
    """Resized and cropped as the inputs are. A layer that was left transparent allows nothing."""
    with nullcontext(given) if isinstance(given, Image.Image) else images.opened(Path(given)) as image:
        grey = images.pixels(image, card.preprocessing, 1, str(given), behind="black")[0]
    return grey > grey.max() / 2


def files_for(folder: Path, source: Source) -> list[Path]:
    """A mask for each input: of the same name as its file or, without files, in sorted order."""
    found, _, _ = folders.survey(folder)
    if source.files is None:
        numbered = sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        if misplaced := [(ours, other) for ours, other in zip(found, numbered, strict=True) if ours != other]:
            text = "The masks were taken in sorted order, which puts {} before {}.".format(*misplaced[0])
            mend = "To go by their numbers, pad those with zeros."
            source.findings.append(Finding("mask-order", f"{text} {mend}", warning=True))
        return [folder / name for name in found]
    by_name = {os.path.splitext(name)[0]: folder / name for name in found}
    wanted = [os.path.splitext(name)[0] for name in source.files]
    if absent := [name for name in wanted if name not in by_name]:
        raise InputError(f"{folder} has no mask for {some(absent)}. Name and arrange them as the images are.")
    return [by_name[name] for name in wanted]
