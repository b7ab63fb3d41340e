"""Telling what moved or has vanished: rays passed through it."""

from collections.abc import Iterable

import numpy as np

from ..maps.range_images import vote
from ..support.kernels import Array

LEAST_RAYS = 2  # scans that must have seen through a voxel
SEEN_WEIGHT = 0.5  # of each scan that saw it, against one that saw through it


def seen_through(
    points: Array, images: Iterable[tuple[Array, Array]], least: int = LEAST_RAYS
) -> tuple[Array, Array]:
    """Return which points are not there, and which were seen, by range images with their T_sensor_points."""
    votes = np.zeros((len(points), 2), np.int16)
    for T_sensor_points, image in images:
        vote(image, T_sensor_points, points, votes)
    gone = (votes[:, 0] >= least) & (votes[:, 0] > SEEN_WEIGHT * votes[:, 1])
    return gone, ~gone & (votes[:, 1] > 0)
