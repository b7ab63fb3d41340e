"""Telling what moved or has vanished: rays passed through it."""

from collections.abc import Iterable

import numpy as np

from ..geometry.neighbours import nearest_neighbours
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
NEAR = 2.5  # voxels from what is gone, within which points are looked at for that


def seen_through(
    points: Array, voxel: float, images: Iterable[tuple[Array, Array]], least: int = LEAST_RAYS
) -> tuple[Array, Array]:
    """Return which points are not there, and which were seen, by range images with their T_sensor_points."""
    votes = np.zeros((len(points), 2), np.int16)
    for T_sensor_points, image in images:
        vote(image, T_sensor_points, points, votes)
    gone = (votes[:, 0] >= least) & (votes[:, 0] > SEEN_WEIGHT * votes[:, 1])
    if gone.any():
        near = np.flatnonzero(Target(points[gone], np.eye(4), voxel).near(points, np.eye(4), NEAR * voxel))
        gone[near] = _spread(points[near], gone[near], NEIGHBOURHOOD * voxel)
    return gone, ~gone & (votes[:, 1] > 0)


def _spread(points: Array, gone: Array, radius: float) -> Array:
    if len(points) <= NEIGHBOURS:
        return gone
    doubtful = np.flatnonzero(~gone)
    neighbours = nearest_neighbours(points, NEIGHBOURS + 1)[doubtful]  # with the point itself
    offsets = (points[neighbours] - points[doubtful, None])[:, :, :3]
    close = np.einsum("ijk,ijk->ij", offsets, offsets) < radius * radius
    needed = GONE_NEIGHBOURS * (close.sum(axis=1) - 1)
    for _ in range(ROUNDS):
        gone[doubtful] = (gone[neighbours] & close).sum(axis=1) > needed
    return gone
