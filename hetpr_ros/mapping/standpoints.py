"""Where a sensor could be in a cloud that came without a trajectory."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from ..errors import HetprError
from ..geometry.neighbours import surface_normals
from ..geometry.transforms import UP, rigid, upright
from ..geometry.voxels import downsample
from ..scene.ground import SENSOR_HEIGHT
from ..scene.levelling import dominant_axes, mount_odds
from ..support.kernels import Array

VOXEL = 0.5
AXIS_POINTS = 20_000
COLUMN = 2.0  # side of the columns in which ground is looked for
FLAT = np.cos(np.radians(25))
LEAST_GROUND = 6  # voxels of a column's 16 that must show the ground
HEADROOM = 1.2
STOREY = 2.0  # places this far above each other are on different levels
ROOF_REACH = 12.0
ORIGIN_REACH = 30.0


class Terrain:
    """A thinned copy of a whole map, with its normals and its up direction."""

    def __init__(self, patches: Iterable[tuple[Array, Array]]) -> None:
        parts = []
        for origin, points in patches:
            sample = downsample(points, VOXEL)
            parts.append((sample[:, :3] + origin, *surface_normals(sample)))
        self._xyz, self._normals, self._flatness = (np.concatenate(part) for part in zip(*parts, strict=True))
        self.up = self._find_up()

    def standpoints(self, spacing: float) -> Array:
        """Return upright poses, about `spacing` apart, over every surface that has room above it."""
        R_level_map = upright(self.up)
        xyz = self._xyz @ R_level_map.T
        ground = xyz[self._flat(self.up)]
        cells, counts = _cell_means(ground, [COLUMN, COLUMN, 1.0])
        cells = cells[counts >= LEAST_GROUND]
        if len(cells):
            tree = KDTree(xyz)
            blocked = tree.query_ball_point(cells + UP * (HEADROOM - 0.35), 0.4, return_length=True) > 0
            cells = cells[~blocked & ~_roofs(cells, tree)]
        if len(cells):
            means, _ = _cell_means(cells, [max(spacing, COLUMN)] * 2 + [STOREY])
            cells = cells[np.unique(KDTree(cells).query(means)[1])]
        positions = (cells + UP * SENSOR_HEIGHT) @ R_level_map
        # A map's origin is usually where its sensor started, and no sensor sees the ground beneath itself.
        if np.linalg.norm(self._xyz, axis=1).min() < ORIGIN_REACH:
            positions = np.concatenate([np.zeros((1, 3)), positions])
        if not len(positions):
            raise HetprError("the cloud shows no ground to stand on; give its trajectory with --poses")
        return rigid(np.broadcast_to(R_level_map.T, (len(positions), 3, 3)), positions)

    def _flat(self, up: Array) -> Array:
        return (np.abs(self._normals @ up) > FLAT) & (self._flatness > 0.4)

    def _find_up(self) -> Array:
        """Choose among the main axes the one whose flat surfaces lie beneath everything else."""
        every = slice(None, None, len(self._xyz) // AXIS_POINTS + 1)
        weights = self._flatness[every] ** 2
        weights /= max(weights.sum(), 1e-9)
        merits = [
            (mount_odds(up) * fit**2 * (0.05 + self._grounded_share(up)), up)
            for axis, fit in dominant_axes(np.ascontiguousarray(self._normals[every]), weights, [UP])
            for up in (axis, -axis)
        ]
        return max(merits, key=lambda merit: merit[0])[1]

    def _grounded_share(self, up: Array) -> float:
        """Return the share of tall columns that have a flat surface at their foot."""
        xyz = self._xyz @ upright(up).T
        column = _cell_numbers(xyz[:, :2], [2 * COLUMN] * 2)
        low, high = np.full(column.max() + 1, np.inf), np.full(column.max() + 1, -np.inf)
        np.minimum.at(low, column, xyz[:, 2])
        np.maximum.at(high, column, xyz[:, 2])
        floored = np.bincount(column, self._flat(up) & (xyz[:, 2] < low[column] + 0.5)) >= LEAST_GROUND
        tall = high - low > STOREY
        return float((floored & tall).sum() / max(tall.sum(), 1))


def _roofs(cells: Array, surfaces: KDTree) -> Array:
    """Return which cells are above other ground and have nothing above them. A bridge has its railings."""
    column = _cell_numbers(cells[:, :2], [2 * COLUMN] * 2)
    lowest = np.full(column.max() + 1, np.inf)
    np.minimum.at(lowest, column, cells[:, 2])
    roofs = cells[:, 2] > lowest[column] + STOREY
    tops = (
        downsample(np.column_stack([surfaces.data - cells[0], surfaces.data[:, 0] * 0]), 1.0)[:, :3]
        + cells[0]
    )
    around = KDTree(tops[:, :2]).query_ball_point(cells[roofs, :2], ROOF_REACH)
    roofs[roofs] = [tops[near, 2].max() < z + 0.5 for near, z in zip(around, cells[roofs, 2], strict=True)]
    return roofs


def _cell_numbers(points: Array, size: list[float]) -> Array:
    """Number the occupied cells of a grid from 0, and return each point's."""
    numbers = np.zeros(len(points), np.int64)
    for indices in np.floor(points / size).T:
        values, ranks = np.unique(indices, return_inverse=True)
        numbers = numbers * len(values) + ranks
    return np.unique(numbers, return_inverse=True)[1]


def _cell_means(points: Array, size: list[float]) -> tuple[Array, Array]:
    """Return the mean and the count of the points in each occupied cell, in double precision."""
    numbers = _cell_numbers(points, size)
    counts = np.bincount(numbers)
    return np.column_stack([np.bincount(numbers, axis) / counts for axis in points.T]), counts
