"""Fitting a mask to the inputs: one for all, or one for each."""

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.source import Batch
from epsball.core.space import Layout, Space


class Masks:
    """A stack holds one for each input that is attacked or, if longer, for each row of the whole data."""

    def __init__(self, mask: np.ndarray, space: Space, row: tuple[int, ...], inputs: int | None) -> None:
        self.space, self.row, self.used = space, row, 0
        if (shape := self._fitted(mask.shape)) is not None:
            self.stack = mask.reshape(1, *shape)
        elif (shape := self._fitted(mask.shape[1:])) is not None:
            self.stack = mask.reshape(len(mask), *shape)
        else:
            raise InputError(
                f"The mask has the shape {mask.shape}, and an input {row}. Give one mask of an input's size, "
                "or a stack with one for each input."
            )
        if not mask.any():
            raise InputError(
                "The mask allows no change at all. Make it white, or true, where one is allowed."
            )
        self.by_row = len(self.stack) != inputs

    def _fitted(self, shape: tuple[int, ...]) -> tuple[int, ...] | None:
        """`shape` with the axes of a row, if it can stand for one."""
        if (
            len(self.row) == 3
            and self.space.is_image
            and shape in (self.space.shape[1:], (1, *self.space.shape[1:]))
        ):
            return (*shape[-2:], 1) if self.space.layout is Layout.CHANNELS_LAST else (1, *shape[-2:])
        if len(shape) == len(self.row) and all(
            n in (1, size) for n, size in zip(shape, self.row, strict=True)
        ):
            return shape
        return None

    def _places(self, rows: np.ndarray, start: int) -> np.ndarray:
        places = rows if self.by_row else np.arange(start, start + len(rows))
        if places.max() >= len(self.stack):
            raise InputError(
                f"There are {len(self.stack)} masks, and more inputs. Give one, or one for each."
            )
        return places

    def bounds(self, batch: Batch, x: Tensor) -> tuple[Tensor, Tensor]:
        """For the next rows, whose points are `x`. `current` then holds their masks, in the rows' shape."""
        start, self.used = self.used, self.used + len(batch.x)
        chosen = self.stack if len(self.stack) == 1 else self.stack[self._places(batch.rows, start)]
        self.current = torch.from_numpy(chosen.copy()).expand(len(batch.x), *self.row)
        free = self.space.layout.to_space(self.current).reshape(x.shape).to(x.device)
        return torch.where(free, self.space.low, x), torch.where(free, self.space.high, x)

    def kept(self, rows: np.ndarray) -> np.ndarray:
        """What a result needs to be checked again."""
        return self.stack if len(self.stack) == 1 else self.stack[self._places(rows, 0)]
