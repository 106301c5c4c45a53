"""A model that takes images as they are stored, and resizes and crops them itself."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Model, Preprocessing
from epsball.models.fronts.fronted import Fronted
from epsball.models.fronts.resizing import crop_start, fitted, resampling, resized_size

STRIP = 1024  # pixels probed at a time


class FullSize(Fronted):
    option = "--full-size"

    def __init__(self, inner: Model) -> None:
        used = inner.card.preprocessing
        if not (used.resize or used.crop):
            raise InputError(
                "--full-size perturbs images through the model's resizing, and this model has none. Give "
                "your pipeline's --resize and --crop, or leave it out."
            )
        super().__init__(inner, replace(inner.card, preprocessing=replace(used, full_size=True)))
        self.by_torch = used.by_torch and used.interpolation in ("bilinear", "bicubic")

    def notes(self) -> Iterator[tuple[str, str]]:
        yield from super().notes()
        yield (
            "full-size",
            "The images were changed at their full size, and distances are measured there. Each verdict is "
            f"the model's after the resize and crop of {'torchvision' if self.by_torch else 'Pillow'}.",
        )

    def step(self, images: Tensor) -> Tensor:
        return self._exactly(levels(images)).to(images)

    def search_step(self, images: Tensor) -> Tensor:
        """The pipeline's own result for the nearest 8-bit image, plus the resized remainder."""
        whole, used = levels(images), self.card.preprocessing
        height, width = whole.shape[2:]
        sides, crop = resized_size((height, width), used), used.crop
        down, across = (
            weights(side, sides[axis], (crop or sides)[axis], used).to(images)
            for axis, side in enumerate((height, width))
        )
        remainder = images - torch.from_numpy(whole).to(images) / 255
        return self._exactly(whole).to(images) + down @ (remainder @ across.T)

    def _exactly(self, whole: np.ndarray) -> Tensor:
        used = self.card.preprocessing
        if self.by_torch:
            size = resized_size((whole.shape[2], whole.shape[3]), used)
            resized = F.interpolate(torch.from_numpy(whole), size, mode=used.interpolation, antialias=True)
            whole, used = resized.numpy(), replace(used, resize=None)
        pictures = (Image.fromarray(each[0] if len(each) == 1 else each.transpose(1, 2, 0)) for each in whole)
        rows = [np.atleast_3d(fitted(each, used, "An image")) for each in pictures]
        return torch.from_numpy(np.stack(rows)).permute(0, 3, 1, 2).contiguous() / 255


def levels(images: Tensor) -> np.ndarray:
    # In NumPy, where the lens does not take this rounding for one of the model's own.
    return np.rint(images.detach().cpu().numpy() * 255).clip(0, 255).astype(np.uint8)


@lru_cache(8)
def weights(side: int, resized: int, cropped: int, used: Preprocessing) -> Tensor:
    """[cropped, side]: how much each pixel along one side gives to each of the model's.

    They are read off Pillow by resizing single bright pixels, so they hold for each of its filters.
    """
    top, strips = crop_start(resized, cropped, used), []
    for start in range(0, side, STRIP):
        count = min(STRIP, side - start)
        strip = Image.fromarray(np.eye(side, count, -start, np.float32)).resize(
            (count, resized), resampling(used)
        )
        strips.append(np.asarray(strip.crop((0, top, count, top + cropped))))
    return torch.from_numpy(np.hstack(strips))
