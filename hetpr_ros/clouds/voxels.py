"""Cropping and voxel downsampling."""

import numpy as np

from ..kernels import Array, kernel

_HALF = 1 << 20  # a voxel's three indices are packed into 21 bits each
KEY_STEPS = np.array([1 << 42, 1 << 21, 1])  # from a voxel's key to the next one's along each axis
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


@kernel
def voxel_key(x: float, y: float, z: float, size: float) -> int:
    return int(x / size + _HALF) << 42 | int(y / size + _HALF) << 21 | int(z / size + _HALF)


@kernel
def slot_of(keys: Array, key: int, bits: int) -> int:
    """Return where a key is, or would go, in an open-addressed table."""
    slot = np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(64 - bits))
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & ((1 << bits) - 1)
    return int(slot)


@kernel
def _grown(keys: Array, rows: Array, bits: int) -> tuple[Array, Array]:
    new_keys, new_rows = np.zeros(1 << bits, np.int64), np.empty(1 << bits, np.int32)
    for old in range(len(keys)):
        if keys[old]:
            slot = slot_of(new_keys, keys[old], bits)
            new_keys[slot], new_rows[slot] = keys[old], rows[old]
    return new_keys, new_rows


@kernel
def _accumulate(
    points: Array,
    start: int,
    size: float,
    reach: float,
    keys: Array,
    rows: Array,
    bits: int,
    sums: Array,
    count: int,
) -> tuple[int, int]:
    """Add points to their voxels until the table is half full; return the next point and the voxel count."""
    last_key, row = 0, 0
    for i in range(start, len(points)):
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        if not x * x + y * y + z * z <= reach * reach:
            continue
        key = voxel_key(x, y, z, size)
        if key != last_key:
            slot = slot_of(keys, key, bits)
            if keys[slot] == 0:
                if 2 * count >= len(keys):
                    return i, count
                keys[slot], rows[slot] = key, count
                for column in range(5):
                    sums[count, column] = 0
                count += 1
            last_key, row = key, rows[slot]
        sums[row, 0] += x
        sums[row, 1] += y
        sums[row, 2] += z
        sums[row, 3] += points[i, 3]
        sums[row, 4] += 1
    return len(points), count


@kernel
def _centroids(points: Array, size: float, reach: float, total: bool) -> Array:
    bits = min(17, int(np.log2(len(points) + 1)) + 2)
    keys, rows = np.zeros(1 << bits, np.int64), np.empty(1 << bits, np.int32)
    sums = np.empty((len(points), 5))  # only the rows in use are ever touched
    done, count = np.int64(0), np.int64(0)
    while True:
        done, count = _accumulate(points, done, size, reach, keys, rows, bits, sums, count)
        if done == len(points):
            break
        bits += 2
        keys, rows = _grown(keys, rows, bits)
    centroids = np.empty((count, 4), np.float32)
    for row in range(count):
        share = 1 / sums[row, 4]
        for axis in range(3):
            centroids[row, axis] = sums[row, axis] * share
        centroids[row, 3] = sums[row, 3] if total else sums[row, 3] * share
    return centroids
