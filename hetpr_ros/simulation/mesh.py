"""Triangles to cast rays at."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ..errors import HetprError
from ..geometry.transforms import planar
from ..support.kernels import Array

_CORNERS = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0))))
_QUADS = np.array([[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]])
_SPLIT = np.array([[0, 1, 2], [0, 2, 3]])


def box(base: ArrayLike, size: ArrayLike, yaw: float = 0.0) -> Array:
    """Return the triangles of an upright box, given the middle of its underside."""
    corners = (_CORNERS * size) @ planar(yaw)[:3, :3].T + base
    return corners[_QUADS[:, _SPLIT]].reshape(-1, 3, 3)


def sheet(grid: Array) -> Array:
    """Return the triangles of a surface through a grid of points."""
    quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=2).reshape(-1, 4, 3)
    return quads[:, _SPLIT].reshape(-1, 3, 3)


def foliage(centre: ArrayLike, radii: ArrayLike, rng: np.random.Generator, leaves: int = 120) -> Array:
    """Return loose triangles that fill an ellipsoid, so that some rays pass through it."""
    directions = rng.normal(size=(leaves, 1, 3))
    directions *= rng.uniform(0.5, 1, (leaves, 1, 1)) / np.linalg.norm(directions, axis=2, keepdims=True)
    return (directions + rng.normal(0, 0.2, (leaves, 3, 3))) * radii + centre


class BoxCaster:
    """Casts rays without Embree, which ARM lacks, at a few boxes that it takes to lie along the axes."""

    def __init__(self, triangles: Array) -> None:
        corners = triangles.reshape(-1, 2 * len(_QUADS) * 3, 3)
        self._bounds = np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)[..., None]

    def ranges(self, origins: Array, directions: Array) -> Array:
        origins, rates = origins.T.copy(), 1 / (directions.T.copy() + 1e-12)
        nearest = np.full(len(directions), np.inf)
        for bounds in self._bounds:
            crossings = (bounds - origins) * rates
            enters, leaves = crossings.min(axis=0).max(axis=0), crossings.max(axis=0).min(axis=0)
            ranges = np.where(enters > 0, enters, leaves)
            np.minimum(nearest, ranges, out=nearest, where=(enters <= leaves) & (ranges > 0))
        return nearest


class RayCaster:
    def __init__(self, triangles: Array) -> None:
        try:
            from embreex import mesh_construction, rtcore_scene
        except ImportError as error:
            raise HetprError("the simulator needs Embree; run `pip install embreex`") from error
        self._scene = rtcore_scene.EmbreeScene()
        self._mesh = mesh_construction.TriangleMesh(self._scene, triangles.astype(np.float32))

    def ranges(self, origins: Array, directions: Array) -> Array:
        """Return how far each ray travels; very far if it hits nothing."""
        return self._scene.run(origins.astype(np.float32), directions.astype(np.float32), query="DISTANCE")
