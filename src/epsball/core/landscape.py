"""Where a model's boundaries lie around its inputs: the values behind the pictures of why attacks work."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

STORED = "landscape_"


@dataclass(frozen=True)
class Landscape:
    norm: str  # in which everything here is measured
    at: int  # the position of the input that the plane goes through
    # [side, side] classes. Columns go along the adversarial direction, and rows along a random one.
    regions: np.ndarray
    points: int  # a side of the grid that the model was asked about; `regions` is interpolated from it
    reach: float  # from the input, at the centre, to each edge
    example: float  # how far along the adversarial direction the example lies; NaN without one
    answer: int  # the model's class for the input
    ball: np.ndarray  # [corners, 2]: where the ε-ball cuts the plane. Empty without a radius
    adversarial: np.ndarray  # per sampled input, the distance to another class; infinite if none was met
    random: np.ndarray
    queries: int  # that all this took, beside the search's own

    def arrays(self) -> dict[str, Any]:
        return {STORED + name: value for name, value in vars(self).items()}

    @classmethod
    def among(cls, arrays: dict[str, np.ndarray]) -> Landscape | None:
        """The one whose `arrays` are among these, if any."""
        if STORED + "norm" not in arrays:
            return None
        stored = [arrays[STORED + each.name] for each in fields(cls)]
        return cls(*(value if value.ndim else value.item() for value in stored))  # type: ignore[arg-type]
