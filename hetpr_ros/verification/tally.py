"""Counting what a query's rays meet in the map at one pose."""

import numpy as np

from ..geometry.voxels import slot_of, voxel_key
from ..scene.alignment import turned
from ..scene.rays import FLAT, HIT, HORIZONTAL, LEVEL, LOOSE, SHORT, UNKNOWN, Traced, trace
from ..scene.surfels import FLATNESS, Surfels
from ..support.kernels import Array, kernel, leaf_kernel
from .evidence import Evidence
from .sample import PATCH, RAISED, Sample

SNUG = 0.03  # m from a disc's plane
ASKEW = 0.7  # cosine between two normals, below which they are of different surfaces
UPRIGHT = 0.9  # of a wall's normal, along the ground
BURIED = 4  # voxels that a ray goes through
BLOCKER = 0.6  # m; surfaces that rays cross are counted in cells of this size, however many rays do
MOVABLE = 2.0  # m above the ground, below which things come and go
CROSSED, ASTRAY, CHANGED, COVERED, SAMPLED = range(5)  # the sets of cells that are counted


def weigh(surfels: Surfels, sample: Sample, pose: Array) -> tuple[Evidence, Array]:
    """Return the evidence at a pose in the surfels' frame, and how each ray ends."""
    rays = trace(surfels, sample.points, sample.origins, pose, True)
    own = sample.points, sample.origins, sample.heights, sample.normals
    counts = _tally(rays, surfels.shapes, pose, own, sample.height)
    return Evidence._make((*counts, sample.patches)), rays.ends


@kernel
def _tally(rays: Traced, shapes: Array, pose: Array, sample: tuple, height: float) -> tuple:
    """Return the counts of `Evidence`. Rays that say nothing are marked as LEVEL in passing."""
    (ends, crossings, passed, discs, gaps), (points, origins, heights, normals) = rays, sample
    bits = int(np.log2(len(ends) + 1)) + 4
    table, cells, kinds = np.zeros(1 << bits, np.int64), np.zeros(5, np.int64), np.zeros(5, np.int64)
    snug = askew = short_low = off_ground = buried = walls = pierced = 0
    for i in range(len(ends)):
        lost, share, disc = ends[i] >= SHORT, np.float64(crossings[i]), discs[i]
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        a, b, c = turned(pose, normals[i, 0], normals[i, 1], normals[i, 2])
        if lost and heights[i] <= RAISED:  # it may be the ground between the rings that a map has of it
            ends[i], off_ground = LEVEL, off_ground + (disc >= 0)
        elif ends[i] < LEVEL and shapes[disc, FLATNESS] > FLAT:
            askew += 0 < abs(a * shapes[disc, 0] + b * shapes[disc, 1] + c * shapes[disc, 2]) < ASKEW
        elif ends[i] < LEVEL and abs(c) > HORIZONTAL:  # a ceiling, which the floor above blurs in the map
            ends[i] = LEVEL
        kinds[ends[i]] += 1
        if ends[i] != LEVEL:
            buried += passed[i] >= BURIED
            cells[SAMPLED] += _is_new(table, bits, SAMPLED, x, y, z, PATCH)
        if ends[i] == HIT:
            snug += gaps[i] < SNUG
            cells[COVERED] += _is_new(table, bits, COVERED, x, y, z, PATCH)
        if ends[i] == SHORT and heights[i] < MOVABLE:
            short_low += 1
            cells[CHANGED] += _is_new(table, bits, CHANGED, x, y, z, PATCH)
        walls += ends[i] == SHORT and heights[i] > MOVABLE and a * a + b * b > UPRIGHT**2
        if share:
            x, y = x + (origins[i, 0] - x) * (1 - share), y + (origins[i, 1] - y) * (1 - share)
            z, kind = z + (origins[i, 2] - z) * (1 - share), ASTRAY if lost else CROSSED
            cells[kind] += _is_new(table, bits, kind, x, y, z, BLOCKER)
            if height + (heights[i] - height) * share < MOVABLE:
                cells[CHANGED] += _is_new(table, bits, CHANGED, x, y, z, PATCH)
            else:
                pierced += lost
    rays_of = kinds[HIT], snug, kinds[LOOSE], askew, kinds[SHORT], short_low, kinds[UNKNOWN]
    cells_of = cells[CROSSED], cells[ASTRAY], cells[CHANGED], cells[COVERED], cells[SAMPLED]
    return rays_of + (off_ground, buried, walls, pierced) + cells_of  # noqa: RUF005 (Numba cannot unpack here)


@leaf_kernel
def _is_new(table: Array, bits: int, kind: int, x: float, y: float, z: float, size: float) -> bool:
    """Add a point's cell to one of the sets, which lie far above each other. Return whether it is new."""
    key = voxel_key(x, y, z + 1000.0 * kind, size)
    slot = slot_of(table, key, bits)
    new, table[slot] = not table[slot], key
    return new
