"""Registering one cloud to another, for the odometry and for mapping."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..geometry.transforms import inverse, rigid, separation, transform
from ..scene.alignment import align
from ..scene.surfels import Surfels, nearest, surfels_of
from ..support.kernels import Array, kernel

FACING = 0.7  # cosine between a direction and the normal of a surface that pins it
PINNING_POINTS = 8.0  # on such surfaces; where a LiDAR's rings cross a corner, a few seem to face any way
COARSER = 2.5
MOST_ROUNDS = 4
SETTLED = 0.4  # voxels by which a round moves a typical point
SNUG = 0.4  # voxels; a point that is less surely on a surface gives less than full support


class Fit(NamedTuple):
    """A registered cloud."""

    pose: Array
    start: Array
    rows: Array  # as `align` gives them
    matched: float  # share of the points that lie near the target's
    # Share of them that lie on surfaces, not counting the commonest direction: the ground fits anywhere.
    support: float
    snug: Array  # how surely each point lies on one, from 0 to 1

    def coasting(self) -> tuple[Array, Array]:
        """Return the pose, moved back to its start in the directions that no surface pins, and whether
        position and orientation have such a direction.
        """
        normals = self.rows[:, :3]
        axes = np.linalg.eigh(normals.T * self.snug @ normals)[1]
        free = axes[:, self.snug @ ((normals @ axes) ** 2 > FACING**2) < PINNING_POINTS]
        back = free @ free.T @ (self.start[:3, 3] - self.pose[:3, 3])
        # On a bare plane, which leaves two directions free, so is the turn about its normal.
        return rigid(self.pose[:3, :3], self.pose[:3, 3] + back), free.shape[1] > np.arange(2)


class Target:
    """Surfaces to register to. Their points are relative to `frame`, and poses are in what that is in."""

    def __init__(self, points: Array, frame: Array, voxel: float) -> None:
        self._surfels, corner = surfels_of(points, voxel)
        self._frame = frame @ rigid(np.eye(3), corner)
        self._inverse = inverse(self._frame)

    @cached_property
    def coarse(self) -> "Target":
        """The same surfaces in larger voxels, which draw a cloud from further off."""
        return Target(self._surfels.points, self._frame, COARSER * self._surfels.voxel)

    def near(self, points: Array, pose: Array, radius: float) -> Array:
        """Return which points, at a pose, lie within some metres of the target's."""
        return _near(self._surfels, transform(self._inverse @ pose, points), radius)

    def fit(self, points: Array, start: Array, slack: float, noise: Array | None = None) -> Fit:
        """Register points from a pose that is up to `slack` metres off, or has the six deviations `noise`."""
        prior = np.zeros((6, 6)) if noise is None else np.diag(noise**-2.0)
        pose, rows = align(self._surfels, points, self._inverse @ start, float(slack), prior)
        normals, snug = rows[:, :3], np.minimum(rows[:, 6] * (SNUG * self._surfels.voxel) ** 2, 1)
        support = np.linalg.eigvalsh(normals.T * snug @ normals)[:2].sum() / len(points)
        return Fit(
            self._frame @ pose, start, rows, np.count_nonzero(snug) / len(points), float(support), snug
        )

    def settled_fit(self, points: Array, start: Array, slack: float) -> Fit:
        """Register again for as long as that moves the pose much, which finds it from further off."""
        pose, lever = start, float(np.abs(points[:, :3]).mean() * 2)
        for _ in range(MOST_ROUNDS):
            fit = self.fit(points, pose, slack)
            metres, degrees = separation(pose, fit.pose)
            if metres + np.radians(degrees) * lever < SETTLED * self._surfels.voxel:
                break
            pose, slack = fit.pose, max(slack / 2, self._surfels.voxel)
        return fit._replace(start=start)


@kernel
def _near(surfels: Surfels, points: Array, radius: float) -> Array:
    voxel, blocks, _masks, starts, centres, _shapes = surfels
    found = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        at = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        found[i] = nearest(voxel, blocks, starts, centres, at, radius) >= 0
    return found
