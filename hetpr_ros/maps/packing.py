"""Clouds as stored: 16 bits for each of x, y, z and a fourth value, plain or compressed."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import zstandard

from ..support.kernels import Array, kernel
from .container import Reader, Writer

_MOST = 32767
_MOST_VALUE = 1023
_COLUMN_STEPS = 16  # width of the columns that points are sorted into, so that neighbours follow each other
_KEPT = 12  # decompressed clouds; a robot asks for the same few again and again
# Compressed coordinates stand for the middle of their step, so that rounding moves none into another voxel.
_CENTRE = np.array([0.5, 0.5, 0.5, 0], np.float32)

Packed = tuple[Array, list[float]]  # a block, and the units of its four columns


class CloudWriter:
    """Appends clouds to a series. Given a `step` in metres, they are rounded to it, sorted and compressed."""

    def __init__(self, writer: Writer, name: str, step: float = 0.0) -> None:
        self._writer, self._name, self._step = writer, name, step
        self._steps: list[list[float]] = []

    def append(self, points: Array) -> None:
        self.store(self.pack(points))

    def pack(self, points: Array) -> Packed:
        """Do the slow part of appending, which any thread may."""
        extent, value, counts = _extents(np.ascontiguousarray(points, np.float32))
        unit = 1.0 if counts and value <= _MOST else value / (_MOST_VALUE if self._step else _MOST)
        steps = [max(extent / (_MOST - 1), self._step)] * 3 + [unit]
        whole = np.rint(points / np.float32(steps) - (_CENTRE if self._step else 0)).astype("<i2")
        if self._step:
            whole = np.frombuffer(
                zstandard.compress(_differences(whole, np.argsort(_keys(whole))).data, 1), "u1"
            )
        return whole, steps

    def store(self, packed: Packed) -> None:
        self._writer.append(f"{self._name}/{'packed' if self._step else 'points'}", packed[0])
        self._steps.append(packed[1])

    def copy(self, source: "CloudReader", index: int) -> None:
        """Append a stored cloud, without unpacking it if it is stored in the same way."""
        block = source.packed(index) if self._step else None
        self.store(block or self.pack(source[index]))

    def close(self) -> None:
        self._writer.append(f"{self._name}/steps", np.array(self._steps, "<f8").reshape(-1, 4))


class CloudReader:
    def __init__(self, reader: Reader, name: str, kept: int = _KEPT) -> None:
        series = reader.series(f"{name}/")
        self._steps, self._centre = series["steps"][0], _CENTRE * ("packed" in series)

        @lru_cache(kept)
        def whole(index: int) -> Array:
            if "points" in series:
                return series["points"][index]
            points = _sums(
                np.frombuffer(zstandard.decompress(series["packed"][index].data), "u1").reshape(8, -1)
            )
            points.flags.writeable = False
            return points

        self._whole, self._blocks = whole, series.get("packed")

    def packed(self, index: int) -> Packed | None:
        return (self._blocks[index], self._steps[index].tolist()) if self._blocks else None

    def read(self, poses: Mapping[int, Array], reach: float = np.inf) -> Array:
        """Return some clouds as one, each moved by its pose, without what then lies beyond `reach`."""
        wholes = {index: self._whole(int(index)) for index in poses}
        points, count = np.empty((sum(map(len, wholes.values())), 4), np.float32), 0
        for index, pose in poses.items():
            steps = self._steps[index]
            matrix = pose[:3] * [*steps[:3], 1]
            matrix[:, 3] += matrix @ self._centre
            count += _unpack(
                wholes[index],
                matrix.astype(np.float32),
                np.float32(steps[3]),
                np.float32(reach),
                points[count:],
            )
        return points[:count]

    def __getitem__(self, index: int) -> Array:
        return self.read({index: np.eye(4)})


@kernel
def _extents(points: Array) -> tuple[float, float, bool]:
    """Return the largest coordinate, the largest fourth value, and whether those are all whole numbers."""
    extent, value, counts = 1e-6, 1e-6, True
    for i in range(len(points)):
        extent = max(extent, abs(points[i, 0]), abs(points[i, 1]), abs(points[i, 2]))
        value, counts = max(value, abs(points[i, 3])), counts & (points[i, 3] == np.rint(points[i, 3]))
    return extent, value, counts


@kernel
def _keys(whole: Array) -> Array:
    keys = np.empty(len(whole), np.int64)
    for i in range(len(whole)):
        x, y, z = np.int64(whole[i, 0]), np.int64(whole[i, 1]), np.int64(whole[i, 2])
        column = (x // _COLUMN_STEPS << 13) + y // _COLUMN_STEPS
        keys[i] = (column << 32) + (z << 8) + x % _COLUMN_STEPS * _COLUMN_STEPS + y % _COLUMN_STEPS
    return keys


@kernel
def _differences(whole: Array, order: Array) -> Array:
    """Return each value less the one before, with the sign as its lowest bit, as planes of bytes."""
    planes = np.empty((8, len(whole)), np.uint8)
    for i in range(len(whole)):
        for column in range(4):
            step = np.int16(whole[order[i], column] - (whole[order[i - 1], column] if i else 0))
            coded = (step << 1) ^ (step >> 15)
            planes[2 * column, i], planes[2 * column + 1, i] = coded & 255, coded >> 8 & 255
    return planes.reshape(-1)


@kernel
def _sums(planes: Array) -> Array:
    whole = np.empty((planes.shape[1], 4), np.int16)
    for column in range(4):
        low, high, total = planes[2 * column], planes[2 * column + 1], 0
        for i in range(len(whole)):
            coded = np.int64(low[i]) | np.int64(high[i]) << 8
            total += (coded >> 1) ^ -(coded & 1)
            whole[i, column] = total
    return whole


@kernel
def _unpack(packed: Array, m: Array, value_step: np.float32, reach: np.float32, points: Array) -> int:
    (xa, xb, xc, xd), (ya, yb, yc, yd), (za, zb, zc, zd) = m[0], m[1], m[2]
    count = np.uint64(0)
    for i in range(len(packed)):
        a, b, c = np.float32(packed[i, 0]), np.float32(packed[i, 1]), np.float32(packed[i, 2])
        x, y, z = xa * a + xb * b + xc * c + xd, ya * a + yb * b + yc * c + yd, za * a + zb * b + zc * c + zd
        points[count, 0], points[count, 1], points[count, 2] = x, y, z
        points[count, 3] = np.float32(packed[i, 3]) * value_step
        count += np.uint64(x * x + y * y + z * z <= reach * reach)
    return np.int64(count)
