"""Cropping and voxel downsampling."""

import numpy as np

from ..support.kernels import Array, kernel

_HALF = 1 << 20  # a voxel's three indices are packed into 21 bits each
KEY_STEPS = np.array([1 << 42, 1 << 21, 1])  # from a voxel's key to the next one's along each axis
_OUTSIDE = 0  # the key of points out of range, and of no voxel
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def downsample(points: Array, size: float, max_range: float = np.inf, total: bool = False) -> Array:
    """Return the centroid of each occupied voxel, for points within range of the origin.

    Rows are float32 x, y, z and a fourth value, which is averaged, or summed if `total` is set.
    Voxels come in the order in which they were first hit.
    """
    points = np.require(points, np.float32, ("C", "W"))
    return _centroids(points, float(size), float(min(max_range, size * (_HALF - 2))), total)


@kernel
def strided(points: Array, most: int) -> Array:
    """Return every so-many-th point, which is much quicker than thinning and less even."""
    return np.ascontiguousarray(points[:: max((len(points) + most - 1) // most, 1)])


def thin(points: Array, size: float, most: int, max_range: float = np.inf) -> tuple[Array, float]:
    """Downsample with voxels of at least `size`, large enough to leave at most `most`; return both."""
    while len(points := downsample(points, size, max_range)) > most:
        size *= max(1.1, (len(points) / most) ** 0.55)
    return points, size


def pick(points: Array, size: float, most: int, max_range: float = np.inf) -> Array:
    """Return the rows of one point in each voxel. Voxels are at least `size`, and leave at most `most`."""
    rows = _firsts(points, float(size))
    if max_range < np.inf:
        rows = rows[np.einsum("ij,ij->i", points[:, :3], points[:, :3])[rows] < max_range**2]
    while len(rows) > most:
        size *= max(1.1, (len(rows) / most) ** 0.55)
        rows = rows[_firsts(points[rows], size)]
    return rows


def voxel_count(points: Array, size: float) -> int:
    return len(_firsts(points, size))


@kernel
def _voxel_numbers(points: Array, size: float) -> Array:
    """Return each point's voxel, numbered from 1 in the order in which they were first hit."""
    keys = np.empty(len(points), np.int64)
    for i in range(len(points)):
        keys[i] = voxel_key(
            np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2]), size
        )
    _numbered(keys)
    return keys


@kernel
def _firsts(points: Array, size: float) -> Array:
    numbers, rows, count = _voxel_numbers(points, size), np.empty(len(points) + 1, np.int64), 0
    for i in range(len(points)):
        rows[count] = i
        count += numbers[i] > count
    return rows[:count]


@kernel
def voxel_key(x: float, y: float, z: float, size: float) -> int:
    return _index(x, size) << 42 | _index(y, size) << 21 | _index(z, size)


@kernel
def _index(metres: float, size: float) -> int:
    return int(np.int64(np.int32(metres / size + _HALF)))  # only the conversion to 32 bits vectorises


@kernel
def _home(key: int, bits: int) -> np.uint64:
    return (np.uint64(key) * _GOLDEN) >> np.uint64(64 - bits)


@kernel
def slot_of(keys: Array, key: int, bits: int) -> int:
    """Return where a key is, or would go, in an open-addressed table."""
    slot = np.int64(_home(key, bits))
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & ((1 << bits) - 1)
    return int(slot)


@kernel
def _numbered(keys: Array) -> Array:
    """Replace keys by numbers from 1, in the order of their first occurrence. Return each number's key.

    A free slot holds number 0, which stands for whichever key is sought. So the only branch is a collision's.
    """
    bits = int(np.log2(len(keys) + 1)) + 2
    table, last = np.zeros(1 << bits, np.uint32), np.uint64((1 << bits) - 1)
    known, count = np.empty(len(keys) + 1, np.int64), np.uint32(1)
    for i in range(len(keys)):
        key = known[0] = keys[i]
        slot = _home(key, bits)
        while known[table[slot]] != key:
            slot = (slot + np.uint64(1)) & last
        new, known[count] = np.uint32(table[slot] == 0), key
        keys[i] = table[slot] = np.uint32(table[slot] + new * count)
        count = np.uint32(count + new)
    return known[:count]


@kernel
def _centroids(points: Array, size: float, reach: float, total: bool) -> Array:
    rows = np.empty(len(points), np.int64)
    for i in range(len(points)):
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        rows[i] = voxel_key(x, y, z, size) if x * x + y * y + z * z <= reach * reach else _OUTSIDE
    keys = _numbered(rows)
    sums = np.zeros((len(keys), 5))
    for i in range(len(points)):
        row = np.uint64(rows[i])
        for column in range(4):
            sums[row, column] += points[i, column]
        sums[row, 4] += 1
    centroids, count = np.empty((len(keys), 4), np.float32), 0
    for row in range(1, len(keys)):
        share = 1 / sums[row, 4]
        for axis in range(3):
            centroids[count, axis] = sums[row, axis] * share
        centroids[count, 3] = sums[row, 3] if total else sums[row, 3] * share
        count += keys[row] != _OUTSIDE
    return centroids[:count]
