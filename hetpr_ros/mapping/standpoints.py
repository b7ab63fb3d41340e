"""Which way is up in a cloud that came without a trajectory, and where a sensor could be in it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..errors import HetprError
from ..geometry.neighbours import surface_normals
from ..geometry.transforms import UP, rigid, upright
from ..geometry.voxels import downsample
from ..scene.ground import SENSOR_HEIGHT
from ..scene.levelling import MOUNT_CONE, SAME_AXIS, dominant_axes
from ..support.kernels import Array

VOXEL = 0.5
SAMPLED_SPOTS = 12  # of a map, around which the surfaces show which way is up
SPOT_REACH = 50.0  # metres from such a spot to the centres of the patches that are looked at
AXIS_POINTS = 20_000
EARTH_RADII = (6.35e6, 6.39e6)  # metres, from the poles to high ground on the equator
HIGHEST = 10_000.0  # metres of altitude
Y_AXIS = np.array([0.0, 1.0, 0.0])
# The odds of each way up that a map's frame may have. In a bare room they decide; outdoors the ground does.
UPRIGHT = 1.0
USUAL = 0.7  # z down, y up as LOAM and LeGO-LOAM save a map, and ECEF at the equator
SIDEWAYS = 0.35
LEAST_DEPTH = 8.0  # metres; a map is much wider than high, but a corridor is not
COLUMN = 2.0  # side of the columns in which ground is looked for
FLAT = np.cos(np.radians(25))
LEAST_FLATNESS = 0.4
LEAST_GROUND = 6  # voxels of a column's 16 that must show the ground
CLEAR_HEIGHT = 0.85  # metres above the ground around which there must be room
CLEAR_RADIUS = 0.4
STOREY = 2.0  # places this far above each other are on different levels
ROOF_REACH = 12.0
ORIGIN_REACH = 30.0
STRIP = 40.0  # metres; places are numbered along strips this wide, so that neighbours share their patches


@dataclass(frozen=True)
class _Patch:
    origin: Array
    offsets: Array
    normals: Array
    flatness: Array

    def turned(self, rotation: Array) -> Array:
        return (self.offsets + self.origin) @ rotation.T

    def flat(self, axis: Array) -> Array:
        return (np.abs(self.normals @ axis) > FLAT) & (self.flatness > LEAST_FLATNESS)


class Terrain:
    """A thinned copy of a whole map, with its normals and its up direction."""

    def __init__(self, patches: Iterable[tuple[Array, Array]]) -> None:
        self._patches = []
        for origin, points in patches:
            sample = downsample(points, VOXEL)
            surfaces = (part.astype(np.float16) for part in surface_normals(sample))
            self._patches.append(_Patch(origin, sample[:, :3].copy(), *surfaces))
        self.up = _find_up(self._sample())

    def standpoints(self, spacing: float) -> Array:
        """Return upright poses, about `spacing` apart, over every surface that has room above it."""
        R_level_map = upright(self.up)
        cells = self._ground(R_level_map)
        if len(cells):
            cells = cells[self._free(cells, R_level_map)]
        if len(cells):
            means, _ = _cell_means(cells, [max(spacing, COLUMN)] * 2 + [STOREY])
            cells = cells[np.unique(KDTree(cells).query(means)[1])]
            cells = cells[np.lexsort([cells[:, 1], cells[:, 0] // STRIP])]
        positions = (cells + UP * SENSOR_HEIGHT) @ R_level_map
        # A map's origin is usually where its sensor started, and no sensor sees the ground beneath itself.
        if any((np.linalg.norm(p.offsets + p.origin, axis=1) < ORIGIN_REACH).any() for p in self._patches):
            positions = np.concatenate([np.zeros((1, 3)), positions])
        if not len(positions):
            raise HetprError("the cloud shows no ground to stand on; give its trajectory with --poses")
        return rigid(np.broadcast_to(R_level_map.T, (len(positions), 3, 3)), positions)

    def _sample(self) -> _Patch:
        """Return the surroundings of a few spots, spread over the map as its points are."""
        origins = np.array([patch.origin for patch in self._patches])
        counts = np.cumsum([len(patch.offsets) for patch in self._patches])
        spots = origins[
            np.searchsorted(counts, (np.arange(SAMPLED_SPOTS) + 0.5) / SAMPLED_SPOTS * counts[-1])
        ]
        near = [self._patches[i] for i in np.flatnonzero(KDTree(spots).query(origins)[0] < SPOT_REACH)]
        parts = ((p.offsets + (p.origin - spots[0]), p.normals, p.flatness) for p in near)
        return _Patch(
            spots[0], *(np.concatenate(part).astype(np.float64) for part in zip(*parts, strict=True))
        )

    def _ground(self, R_level_map: Array) -> Array:
        """Return the centre of each column's flat surfaces, in the level frame."""
        size = [COLUMN, COLUMN, 1.0]
        parts = [_cell_means(p.turned(R_level_map)[p.flat(self.up)], size) for p in self._patches]
        means, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
        cells, counts = _cell_means(means, size, counts)
        return cells[counts >= LEAST_GROUND]

    def _free(self, cells: Array, R_level_map: Array) -> Array:
        """Return which cells of ground have room above them, and are no roofs."""
        heads, free, tops = KDTree(cells + UP * CLEAR_HEIGHT), np.ones(len(cells), bool), []
        for patch in self._patches:
            xyz = patch.turned(R_level_map)
            distances, nearest = heads.query(xyz, distance_upper_bound=CLEAR_RADIUS)
            free[nearest[distances < CLEAR_RADIUS]] = False
            order, starts, _ = _cells(xyz[:, :2], [COLUMN] * 2)
            tops.append(np.column_stack([xyz[order[starts], :2], np.maximum.reduceat(xyz[order, 2], starts)]))
        return free & ~_roofs(cells, np.concatenate(tops))


def _find_up(sample: _Patch) -> Array:
    """Choose among the main axes the one along which the map is thin, and rests on flat surfaces."""
    every = slice(None, None, len(sample.offsets) // AXIS_POINTS + 1)
    weights = sample.flatness[every] ** 2
    weights /= max(weights.sum(), 1e-9)
    favoured, merits = _favoured_ups(sample.origin), []
    for axis, fit in dominant_axes(
        np.ascontiguousarray(sample.normals[every]), weights, [up for up, *_ in favoured]
    ):
        depth = max(np.ptp(np.percentile(sample.offsets[every] @ axis, [5, 95])), LEAST_DEPTH)
        level = fit**2 * np.sqrt((0.01 + sample.flat(axis).mean()) / depth)
        for up, share in zip((axis, -axis), _grounded_shares(sample, axis), strict=True):
            odds = max([SIDEWAYS, *(odds for usual, cone, odds in favoured if up @ usual > cone)])
            merits.append((odds * level * (0.05 + share), up))
    return max(merits, key=lambda merit: merit[0])[1]


def _favoured_ups(position: Array) -> list[tuple[Array, float, float]]:
    """Return the usual ways up of a map's frame, each with the cosine of its tolerance and its odds."""
    usual, radius = (
        [(UP, MOUNT_CONE, UPRIGHT), (-UP, MOUNT_CONE, USUAL), (Y_AXIS, SAME_AXIS, USUAL)],
        np.linalg.norm(position),
    )
    if not EARTH_RADII[0] < radius < EARTH_RADII[1]:
        return usual
    if abs(position[2]) > HIGHEST:  # no altitude, so the frame is ECEF
        return [(position / radius, SAME_AXIS, UPRIGHT)]
    return [*usual, (position / radius, SAME_AXIS, USUAL)]


def _grounded_shares(sample: _Patch, axis: Array) -> list[float]:
    """Return the share of tall columns with a flat surface at their foot, for an axis and its opposite."""
    xyz = sample.offsets @ upright(axis).T
    order, starts, column = _cells(xyz[:, :2], [2 * COLUMN] * 2)
    z, flat = xyz[order, 2], sample.flat(axis)[order]
    low, high = np.minimum.reduceat(z, starts), np.maximum.reduceat(z, starts)
    tall, feet = high - low > STOREY, (z < low[column] + VOXEL, z > high[column] - VOXEL)
    return [
        ((np.bincount(column, flat & foot) >= LEAST_GROUND) & tall).sum() / max(tall.sum(), 1)
        for foot in feet
    ]


def _roofs(cells: Array, tops: Array) -> Array:
    """Return which cells are above other ground and have nothing above them. A bridge has its railings."""
    order, starts, column = _cells(cells[:, :2], [2 * COLUMN] * 2)
    roofs = np.zeros(len(cells), bool)
    roofs[order] = cells[order, 2] > np.minimum.reduceat(cells[order, 2], starts)[column] + STOREY
    around = KDTree(tops[:, :2])
    roofs[roofs] = [
        tops[around.query_ball_point([x, y], ROOF_REACH), 2].max() < z + VOXEL for x, y, z in cells[roofs]
    ]
    return roofs


def _cells(points: Array, size: list[float]) -> tuple[Array, Array, Array]:
    """Sort points by their cells of a grid. Return the order, where each cell starts in it, and its cells."""
    indices = np.floor(points / size).astype(np.int64)
    keys = (indices - indices[:1]) @ (1 << 21) ** np.arange(len(size))  # a map is narrower than 2²⁰ cells
    order = np.argsort(keys)
    first = np.diff(keys[order], prepend=keys[order[:1]] - 1) != 0
    return order, np.flatnonzero(first), np.cumsum(first) - 1


def _cell_means(points: Array, size: list[float], weights: Array | None = None) -> tuple[Array, Array]:
    """Return the mean and the weight of the points in each occupied cell, in double precision."""
    order, _, cell = _cells(points, size)
    weights = np.ones(len(points)) if weights is None else weights[order]
    totals = np.bincount(cell, weights)
    return np.column_stack([np.bincount(cell, weights * axis) / totals for axis in points[order].T]), totals
