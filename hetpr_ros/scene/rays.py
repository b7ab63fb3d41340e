"""What a map says of each of a scan's rays: where it ends, and what it passed through."""

from typing import NamedTuple

import numpy as np

from ..support.kernels import Array, kernel, leaf_kernel
from .alignment import turned
from .surfels import FLATNESS, MEAN, SIDE, THICKNESS, Surfels, nearest, point_in, shape

# How a ray ends.
HIT = 0  # on a surface of the map
LOOSE = 1  # close to one
LEVEL = 2  # on a floor or a ceiling, which it would do almost anywhere
SHORT = 3  # in front of a surface, so in space that the map shows empty
UNKNOWN = 4  # where the map shows nothing, nor anything behind

ACROSS = 0.15  # m from a flat disc within which a return lies on it
ALONG = 1.3  # voxels from any point of the map within which it does
SPREAD = 0.006  # added to both for each metre of range: the beam's footprint, and what a small turn moves
DISC = 0.7  # voxels; the radius of a disc that stops a ray
FLAT = 0.6  # a disc that is less flat is a piece of foliage, an edge or a pole
SOLID = 0.7  # and only one this flat is sure to stop a ray
HORIZONTAL = 0.9  # of a floor's normal, along the vertical
GRAZING = 0.25  # sine of the least angle at which a ray counts as crossing a disc
CLEARANCE = 0.5  # m that a return must lie behind a disc
MOST_PASSED = 8  # discs; a ray that has slipped through so many is in foliage, or along a surface
LOOK_BEHIND = 25.0  # m


class Traced(NamedTuple):
    """For each ray:"""

    ends: Array
    crossings: Array  # the share of its length after which it crossed a surface, or 0
    passed: Array  # voxels of the map that it went through, other than along a surface
    discs: Array  # the one nearest to its end, or -1
    gaps: Array  # metres from that disc's plane


def ray_ends(surfels: Surfels, points: Array, pose: Array) -> Array:
    """Return how each ray from the sensor ends."""
    return trace(surfels, points, np.zeros_like(points), pose, False).ends


@kernel
def trace(surfels: Surfels, points: Array, origins: Array, pose: Array, whole: bool) -> Traced:
    """Find how each ray ends and, if it is followed `whole`, what it meets on its way."""
    count, (voxel, blocks, _masks, starts, centres, _shapes) = len(points), surfels
    ends, passed, discs = np.empty(count, np.uint8), np.zeros(count, np.uint8), np.empty(count, np.int64)
    crossings, gaps = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for i in range(count):
        a, b, c = turned(pose, origins[i, 0], origins[i, 1], origins[i, 2])
        x, y, z = turned(pose, points[i, 0], points[i, 1], points[i, 2])
        length = max(np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2), 1e-6)
        origin = a + pose[0, 3], b + pose[1, 3], c + pose[2, 3]
        way = (x - a) / length, (y - b) / length, (z - c) / length
        at, spread = (x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]), SPREAD * length
        discs[i] = nearest(voxel, blocks, starts, centres, at, ALONG * voxel + spread)
        ends[i], gaps[i] = _end(surfels, discs[i], at, spread)
        for behind in (True, False):
            if ends[i] == UNKNOWN if behind else whole:
                first = length if behind else 2 * voxel
                last = length + LOOK_BEHIND if behind else length - CLEARANCE - 3 * spread
                met, passed[i] = _first_surface(surfels, origin, way, first, last, not behind)
                ends[i], crossings[i] = SHORT if behind and met else ends[i], 0 if behind else met / length
    return Traced(ends, crossings, passed, discs, gaps)


@leaf_kernel
def _end(surfels: Surfels, disc: int, at: tuple, spread: float) -> tuple[int, float]:
    voxel, _blocks, _masks, _starts, centres, shapes = surfels
    if disc < 0:
        return UNKNOWN, np.inf
    if not shapes[disc, THICKNESS]:
        shape(surfels, disc)
    gap = square = 0.0
    for axis in range(3):
        gap += shapes[disc, axis] * (at[axis] - centres[disc, axis])
        square += (at[axis] - centres[disc, axis]) ** 2
    gap = abs(gap)
    if shapes[disc, FLATNESS] < FLAT:
        return HIT if 4 * square < (ALONG * voxel + spread) ** 2 else LOOSE, gap
    if gap > ACROSS + spread + shapes[disc, THICKNESS]:
        return UNKNOWN, gap
    if abs(shapes[disc, 2]) > HORIZONTAL:
        return LEVEL, gap
    return HIT if 2 * gap < ACROSS + spread else LOOSE, gap


@kernel
def hits_along(surfels: Surfels, points: Array, pose: Array, shifts: Array) -> Array:
    """Return, for each shift of a pose, which points lie within a voxel of the map."""
    voxel, blocks, _, starts, centres, _shapes = surfels
    found = np.empty((len(shifts), len(points)), np.bool_)
    for i in range(len(points)):
        x, y, z = turned(pose, points[i, 0], points[i, 1], points[i, 2])
        for k in range(len(shifts)):
            at = x + pose[0, 3] + shifts[k, 0], y + pose[1, 3] + shifts[k, 1], z + pose[2, 3] + shifts[k, 2]
            found[k, i] = nearest(voxel, blocks, starts, centres, at, voxel) >= 0
    return found


@leaf_kernel
def _first_surface(
    surfels: Surfels, origin: tuple, way: tuple, first: float, last: float, solid: bool
) -> tuple[float, int]:
    """Return the distance at which a ray first meets a point's voxel, or a disc if it must be `solid`, and
    how many other things it has passed through by then.
    """
    voxel, blocks, masks, starts, _, shapes = surfels
    x, y, z = origin[0] / voxel, origin[1] / voxel, origin[2] / voxel
    per = 1 / max(abs(way[0]), 1e-6), 1 / max(abs(way[1]), 1e-6), 1 / max(abs(way[2]), 1e-6)
    travelled, end, tried = first / voxel, last / voxel, -1
    passed = through = 0
    while travelled < end and passed < MOST_PASSED:
        at = x + travelled * way[0], y + travelled * way[1], z + travelled * way[2]
        i, j, k = int(at[0]), int(at[1]), int(at[2])
        if (
            min(at) < 0
            or i >= SIDE * blocks.shape[0]
            or j >= SIDE * blocks.shape[1]
            or k >= SIDE * blocks.shape[2]
        ):
            break
        disc, step = point_in(blocks, masks, starts, i, j, k), 0.7
        if disc == -2:  # on to the block's far side
            step = 0.05 + min(
                abs((i & ~3) + SIDE * (way[0] > 0) - at[0]) * per[0],
                abs((j & ~3) + SIDE * (way[1] > 0) - at[1]) * per[1],
                abs((k & ~3) + SIDE * (way[2] > 0) - at[2]) * per[2],
            )
        elif disc >= 0 and not solid:
            return travelled * voxel, 0
        elif disc >= 0 and disc != tried:
            tried, passed = disc, passed + 1
            if not shapes[disc, THICKNESS]:
                shape(surfels, disc)
            slope = depth = 0.0
            for axis in range(3):
                slope += shapes[disc, axis] * way[axis]
                depth += shapes[disc, axis] * (shapes[disc, MEAN + axis] - origin[axis])
            # A floor with a ceiling just beneath it is no flat disc, but it is level.
            shapeless = shapes[disc, FLATNESS] < FLAT and abs(shapes[disc, 2]) < HORIZONTAL
            through += shapeless or abs(slope) > GRAZING
            if shapes[disc, FLATNESS] > SOLID and abs(slope) > GRAZING:
                distance, miss = depth / slope, 0.0
                for axis in range(3):
                    miss += (origin[axis] + distance * way[axis] - shapes[disc, MEAN + axis]) ** 2
                if miss < (DISC * voxel) ** 2 and first < distance < last:
                    return distance, through
        travelled += step
    return 0.0, through
