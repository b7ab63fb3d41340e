"""A pose with its covariance."""

from dataclasses import dataclass

import numpy as np

from ..support.kernels import Array


@dataclass(frozen=True)
class Located:
    """A frame's pose in the map, with its covariance: position, then rotation about the map's axes."""

    pose: Array
    covariance: Array

    def moved(self, offset: Array) -> "Located":
        """Return the same for a frame that is fixed to this one."""
        x, y, z = self.pose[:3, :3] @ offset[:3, 3]
        lever = np.eye(6)
        lever[:3, 3:] = [[0, z, -y], [-z, 0, x], [y, -x, 0]]
        return Located(self.pose @ offset, lever @ self.covariance @ lever.T)
