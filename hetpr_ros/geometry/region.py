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

    def distances(self, positions: Array) -> Array:
        """Return how far outside the region positions are; less than nothing if they are inside."""
        return np.linalg.norm(positions[..., : len(self.position)] - self.position, axis=-1) - self.radius

    def contains(self, positions: Array, slack: float = 0.0) -> Array:
        return self.distances(positions) <= slack
