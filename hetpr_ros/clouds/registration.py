"""Generalised ICP, through small_gicp."""

from typing import NamedTuple

import numpy as np
import small_gicp

from ..kernels import Array, kernel
from .voxels import downsample

NEIGHBOURS = 10


class Prepared:
    """A cloud with the tree and covariances that GICP needs. It must hold more than NEIGHBOURS points."""

    def __init__(self, points: Array) -> None:
        self.cloud = small_gicp.PointCloud(points[:, :3].astype(np.float64))
        self.tree = small_gicp.KdTree(self.cloud)
        small_gicp.estimate_covariances(self.cloud, self.tree, NEIGHBOURS)


class Registration(NamedTuple):
    pose: Array  # T_target_source
    information: Array  # rotation, then translation
    matched: float  # share of the source's points


def register(
    source: Prepared, target: Prepared, distances: list[float], start: Array | None = None
) -> Registration:
    """Align from `start`, or the identity. Correspondences are limited to each of `distances` in turn."""
    pose = np.eye(4) if start is None else start
    for distance in distances:
        result = small_gicp.align(
            target.cloud,
            source.cloud,
            target.tree,
            pose,
            max_correspondence_distance=distance,
            max_iterations=12,
            translation_epsilon=0.01 * distance,
        )
        pose = np.array(result.T_target_source)
    return Registration(pose, np.array(result.H), result.num_inliers / source.cloud.size())


def near(points: Array, others: Array, cell: float, voxel: float) -> Array:
    """Return the points that lie within half a cell to a cell and a half of others, downsampled."""
    axes = np.ascontiguousarray(others[:, :3].T)
    return downsample(_near(points, others, axes.min(axis=1) - cell, axes.max(axis=1) + cell, cell), voxel)


@kernel
def _near(points: Array, others: Array, low: Array, high: Array, cell: float) -> Array:
    shape = ((high - low) / cell).astype(np.int64) + 2
    marked = np.zeros((shape[0], shape[1], shape[2]), np.bool_)
    for i in range(len(others)):
        x, y, z = [int((others[i, a] - low[a]) / cell - 0.5) for a in range(3)]
        marked[x : x + 2, y : y + 2, z : z + 2] = True
    kept, count = np.empty((len(points), 4), np.float32), 0
    for i in range(len(points)):
        u, v, w = (
            (points[i, 0] - low[0]) / cell,
            (points[i, 1] - low[1]) / cell,
            (points[i, 2] - low[2]) / cell,
        )
        if 0 <= u < shape[0] and 0 <= v < shape[1] and 0 <= w < shape[2] and marked[int(u), int(v), int(w)]:
            for column in range(4):
                kept[count, column] = points[i, column]
            count += 1
    return kept[:count]
