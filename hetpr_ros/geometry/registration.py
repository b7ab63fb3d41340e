"""Generalised ICP, through small_gicp."""

from typing import NamedTuple

import numpy as np
import small_gicp

from ..support.kernels import Array, kernel
from .voxels import downsample


class Prepared:
    """A cloud with the tree and covariances that GICP needs. It must hold more points than `neighbours`."""

    def __init__(self, points: Array, neighbours: int = 10) -> None:
        self.cloud = small_gicp.PointCloud(points[:, :3].astype(np.float64))
        self.tree = small_gicp.KdTree(self.cloud)
        small_gicp.estimate_covariances(self.cloud, self.tree, neighbours)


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
    shape = ((high - low) / cell).astype(np.int64) + 3  # the last cell of each axis stays unmarked
    marked = np.zeros((shape[0], shape[1], shape[2]), np.bool_)
    for i in range(len(others)):
        x, y, z = (
            (others[i, 0] - low[0]) / cell,
            (others[i, 1] - low[1]) / cell,
            (others[i, 2] - low[2]) / cell,
        )
        marked[int(x - 0.5) :, int(y - 0.5) :, int(z - 0.5) :][:2, :2, :2] = True
    flat, cells = marked.reshape(-1), np.empty(len(points), np.uint32)
    (x0, y0, z0), (xs, ys, zs), per_metre = low, shape.astype(np.uint32), np.float32(1 / cell)
    for i in range(len(points)):
        cells[i] = (
            _index((points[i, 0] - x0) * per_metre, xs) * ys + _index((points[i, 1] - y0) * per_metre, ys)
        ) * zs + _index((points[i, 2] - z0) * per_metre, zs)
    rows, count = np.empty(len(points) + 1, np.uint32), np.uint64(0)
    for i in range(len(points)):
        rows[count] = i
        count += np.uint64(flat[cells[i]])
    kept = np.empty((np.int64(count), 4), np.float32)
    for i in range(len(kept)):
        for column in range(4):
            kept[i, column] = points[rows[i], column]
    return kept


@kernel
def _index(position: float, cells: int) -> int:
    """Return the cell along one axis, or the last if it is outside."""
    return min(np.uint32(np.int32(np.floor(position))), np.uint32(cells - 1))
