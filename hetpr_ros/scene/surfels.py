"""A map's surfaces as small discs, in a grid that answers nearest neighbours and rays.

A disc's normal is worked out when it is first needed: a query touches few of them.
"""

from typing import NamedTuple

import numpy as np

from ..geometry.eigen import eigenvalues, normal
from ..support.kernels import Array, kernel, leaf_kernel

SIDE = 4  # voxels along a block's edge, so that one bit of a word stands for each
RADII = (1.8, 3.5)  # voxels around a point whose points shape its disc; the wider is for sparse parts
LEAST_NEIGHBOURS = 6
FITTED = 4.5  # points' worth of freedom that fitting a disc uses up; a few points often look flat by chance
LINE = 0.08  # ratio of the two largest variances, below which points form a line and no surface
SHAPELESS = 9.0  # the thickness of a point with too few neighbours, m
# Columns of `shapes`: the normal; the neighbours' mean; their thickness in metres, or 0 until it is known.
NORMAL = 0
MEAN = 3
THICKNESS = 6
FLATNESS = 7  # from 0 for a ball or a line to 1 for a plane


class Surfels(NamedTuple):
    """One point for each voxel, sorted by block. The grid's corner is the origin of their frame."""

    voxel: float
    blocks: Array  # each one's number, or 0 if it is empty
    masks: Array  # by block: which voxels hold a point
    starts: Array  # by block: its first point
    points: Array  # x, y, z and hits
    shapes: Array


def surfels_of(points: Array, voxel: float) -> tuple[Surfels, Array]:
    """Return the surfels of x, y, z and hits, and where their grid's corner lies among the points."""
    corner, shape = _bounds(points, voxel * SIDE)
    blocks = np.zeros(shape, np.int32)
    masks, starts, merged = _sort(points, corner, voxel, blocks)
    return Surfels(voxel, blocks, masks, starts, merged, np.zeros((len(merged), 8), np.float32)), corner


def beside_surfaces(surfels: Surfels, points: Array) -> Array:
    """Return which points lie in a block that holds any of the map's. Those at the grid's edge hold none."""
    blocks = (points[:, :3] / (surfels.voxel * SIDE)).astype(int)
    return surfels.blocks.flat[np.ravel_multi_index(tuple(blocks.T), surfels.blocks.shape, "clip")] > 0


@kernel
def _bounds(points: Array, edge: float) -> tuple[Array, Array]:
    low, high = np.zeros(3, np.float32), np.zeros(3, np.float32)
    for i in range(len(points)):
        for axis in range(3):
            low[axis], high[axis] = min(low[axis], points[i, axis]), max(high[axis], points[i, axis])
    shape = np.empty(3, np.int64)
    for axis in range(3):
        low[axis] -= edge
        shape[axis] = int((high[axis] - low[axis]) / edge) + 2
    return low, shape


@kernel
def _ones(word: np.uint64) -> int:
    """Count set bits, in the form that LLVM turns into one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def _bit(x: int, y: int, z: int) -> np.uint64:
    return np.uint64(1) << np.uint64((x & 3) << 4 | (y & 3) << 2 | z & 3)


@kernel
def _sort(points: Array, corner: Array, voxel: float, blocks: Array) -> tuple[Array, Array, Array]:
    per_metre, count = np.float32(1 / voxel), 1
    masks = np.empty(len(points) + 1, np.uint64)
    owners, bits = np.empty(len(points), np.uint32), np.empty(len(points), np.uint64)
    masks[0] = 0
    for i in range(len(points)):
        x = np.uint32((points[i, 0] - corner[0]) * per_metre)
        y = np.uint32((points[i, 1] - corner[1]) * per_metre)
        z = np.uint32((points[i, 2] - corner[2]) * per_metre)
        at = np.uint32(x >> 2), np.uint32(y >> 2), np.uint32(z >> 2)
        if not blocks[at]:
            blocks[at], masks[count] = count, 0
            count += 1
        owners[i], bits[i] = blocks[at], _bit(x, y, z)
        masks[owners[i]] |= bits[i]
    starts = np.zeros(count + 1, np.uint32)
    for block in range(count):
        starts[block + 1] = starts[block] + _ones(masks[block])
    merged = np.zeros((starts[count], 4), np.float32)
    for i in range(len(points)):
        row = np.uint32(starts[owners[i]] + _ones(masks[owners[i]] & (bits[i] - np.uint64(1))))
        hits = max(points[i, 3], np.float32(1))
        merged[row, 3] += hits
        share = hits / merged[row, 3]
        for axis in range(3):
            merged[row, axis] += share * (points[i, axis] - corner[axis] - merged[row, axis])
    return masks[:count].copy(), starts, merged


@kernel
def _span(centre: float, radius: float, per_block: float, count: int) -> tuple[int, int]:
    """Return the range of blocks along one axis that an interval touches."""
    return max(int((centre - radius) * per_block), 0), min(int((centre + radius) * per_block) + 1, count)


@leaf_kernel
def nearest(voxel: float, blocks: Array, starts: Array, points: Array, at: tuple, radius: float) -> int:
    """Return the point nearest to a position, or -1 if none is within `radius`."""
    x, y, z = np.float32(at[0]), np.float32(at[1]), np.float32(at[2])
    per_block, best, found = 1 / (voxel * SIDE), np.float32(radius * radius), -1
    for reach in (min(voxel, radius), radius):  # most are close by, and then few blocks need a look
        i0, i1 = _span(x, reach, per_block, blocks.shape[0])
        j0, j1 = _span(y, reach, per_block, blocks.shape[1])
        k0, k1 = _span(z, reach, per_block, blocks.shape[2])
        for i in range(i0, i1):
            for j in range(j0, j1):
                for k in range(k0, k1):
                    block = np.uint32(blocks[np.uint32(i), np.uint32(j), np.uint32(k)])
                    for row in range(starts[block], starts[block + np.uint32(1)]):
                        a, b, c = points[row, 0] - x, points[row, 1] - y, points[row, 2] - z
                        square = a * a + b * b + c * c
                        found = np.int64(row) if square < best else found
                        best = min(square, best)
        if best <= reach * reach:
            break
    return found


@leaf_kernel
def point_in(blocks: Array, masks: Array, starts: Array, x: int, y: int, z: int) -> int:
    """Return the point in a voxel of the grid; -1 if it has none, and -2 if nor has its block."""
    block = np.uint32(blocks[np.uint32(x >> 2), np.uint32(y >> 2), np.uint32(z >> 2)])
    mask, bit = masks[block], _bit(x, y, z)
    if mask & bit:
        return np.int64(starts[block]) + _ones(mask & (bit - np.uint64(1)))
    return -1 if block else -2


@leaf_kernel
def shape(surfels: Surfels, point: int) -> None:
    """Fill in a point's row of `shapes`. Threads that do so at once write the same values."""
    voxel, blocks, _, starts, points, shapes = surfels
    x, y, z, per_block = points[point, 0], points[point, 1], points[point, 2], 1 / (voxel * SIDE)
    for voxels in RADII:
        reach = voxels * voxel
        limit = np.float32(reach * reach)
        n = sx = sy = sz = xx = yy = zz = xy = xz = yz = np.float32(0)
        i0, i1 = _span(x, reach, per_block, blocks.shape[0])
        j0, j1 = _span(y, reach, per_block, blocks.shape[1])
        k0, k1 = _span(z, reach, per_block, blocks.shape[2])
        for i in range(i0, i1):
            for j in range(j0, j1):
                for k in range(k0, k1):
                    block = np.uint32(blocks[np.uint32(i), np.uint32(j), np.uint32(k)])
                    for row in range(starts[block], starts[block + np.uint32(1)]):
                        a, b, c = points[row, 0] - x, points[row, 1] - y, points[row, 2] - z
                        inside = np.float32(a * a + b * b + c * c < limit)
                        a, b, c = a * inside, b * inside, c * inside
                        n, sx, sy, sz = n + inside, sx + a, sy + b, sz + c
                        xx, yy, zz = xx + a * a, yy + b * b, zz + c * c
                        xy, xz, yz = xy + a * b, xz + a * c, yz + b * c
        share = 1 / np.float64(n)
        mx, my, mz = sx * share, sy * share, sz * share
        cxx, cyy, czz = xx * share - mx * mx, yy * share - my * my, zz * share - mz * mz
        cxy, cxz, cyz = xy * share - mx * my, xz * share - mx * mz, yz * share - my * mz
        first, second, third = eigenvalues(cxx, cyy, czz, cxy, cxz, cyz)
        if n >= LEAST_NEIGHBOURS and second > LINE * first:
            break
    if n < 4:
        shapes[point, THICKNESS] = SHAPELESS
        return
    shapes[point, 0], shapes[point, 1], shapes[point, 2] = normal(cxx, cyy, czz, cxy, cxz, cyz, third)
    shapes[point, MEAN], shapes[point, MEAN + 1], shapes[point, MEAN + 2] = x + mx, y + my, z + mz
    surface = n >= LEAST_NEIGHBOURS and second > LINE * first
    shapes[point, FLATNESS] = 1 - np.sqrt(third / second * n / (n - FITTED)) if surface else 0.0
    shapes[point, THICKNESS] = np.sqrt(third) + 1e-4


@kernel
def normals_at(surfels: Surfels, points: Array, least_flatness: float) -> Array:
    """Return the normal of the disc at each of some points, or zeros where there is no flat one."""
    voxel, blocks, masks, starts, _, shapes = surfels
    normals, per_metre = np.zeros((len(points), 3), np.float32), np.float32(1 / voxel)
    for i in range(len(points)):
        x, y, z = int(points[i, 0] * per_metre), int(points[i, 1] * per_metre), int(points[i, 2] * per_metre)
        disc = point_in(blocks, masks, starts, x, y, z)
        if disc >= 0:
            if not shapes[disc, THICKNESS]:
                shape(surfels, disc)
            for axis in range(3):
                normals[i, axis] = shapes[disc, axis] * (shapes[disc, FLATNESS] > least_flatness)
    return normals
