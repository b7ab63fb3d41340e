"""Telling what moved or has vanished: rays passed through it."""

from collections.abc import Iterable

import numpy as np
import scipy

from ..maps.range_images import vote
from ..motion.matching import Target
from ..support.kernels import Array

LEAST_RAYS = 2  # scans that must have seen through a voxel
SEEN_WEIGHT = 0.3  # of each scan that saw it, against one that saw through it
# Rays cannot tell of what lies close to the ground or to a wall, so it shares the fate of its neighbours.
NEIGHBOURS = 8
NEIGHBOURHOOD = 1.7  # voxels
GONE_NEIGHBOURS = 0.4  # share of them
ROUNDS = 3


def seen_through(
    points: Array, voxel: float, images: Iterable[tuple[Array, Array]], least: int = LEAST_RAYS
) -> tuple[Array, Array]:
    """Return which points are not there, and which were seen, by range images with their T_sensor_points."""
    votes = np.zeros((len(points), 2), np.int16)
    for T_sensor_points, image in images:
        vote(image, T_sensor_points, points, votes)
    gone = (votes[:, 0] >= least) & (votes[:, 0] > SEEN_WEIGHT * votes[:, 1])
    if gone.any():
        near = np.flatnonzero(
            Target(points[gone], np.eye(4), voxel).near(points, np.eye(4), 2 * NEIGHBOURHOOD * voxel)
        )
        gone[near] = _spread(points[near, :3], gone[near], NEIGHBOURHOOD * voxel)
    return gone, ~gone & (votes[:, 1] > 0)


def _spread(points: Array, gone: Array, radius: float) -> Array:
    doubtful, tree = np.flatnonzero(~gone), scipy.spatial.KDTree(points, balanced_tree=False)
    neighbours = tree.query(points[doubtful], NEIGHBOURS + 1, distance_upper_bound=radius)[1][:, 1:]
    needed, gone = GONE_NEIGHBOURS * np.sum(neighbours < len(points), axis=1), np.append(gone, False)
    for _ in range(ROUNDS):
        gone[doubtful] = gone[neighbours].sum(axis=1) > needed
    return gone[:-1]
