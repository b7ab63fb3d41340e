"""A part of the map to search in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support.kernels import Array


@dataclass(frozen=True)
class Region:
    """A rough position in the map frame (x, y and optionally z), and how far off it may be."""

    position: Sequence[float]
    radius: float

    def contains(self, positions: Array, slack: float = 0.0) -> Array:
        offsets = positions[..., : len(self.position)] - self.position
        return np.linalg.norm(offsets, axis=-1) <= self.radius + slack
