"""Clouds as stored: 16 bits for each of x, y, z and a fourth value."""

import numpy as np

from ..kernels import Array, kernel
from .container import Reader, Writer

_MOST = 32767


class CloudWriter:
    """Appends clouds to a series, each scaled to fill the 16 bits."""

    def __init__(self, writer: Writer, name: str) -> None:
        self._writer, self._name = writer, name
        self._steps: list[list[float]] = []

    def append(self, points: Array) -> None:
        extent, value = (float(np.abs(part).max(initial=1e-6)) for part in (points[:, :3], points[:, 3]))
        self._steps.append([extent / _MOST] * 3 + [value / _MOST])
        self._writer.append(
            f"{self._name}/points", np.rint(points / np.float32(self._steps[-1])).astype("<i2")
        )

    def close(self) -> None:
        self._writer.append(f"{self._name}/steps", np.array(self._steps, "<f8").reshape(-1, 4))


class CloudReader:
    def __init__(self, reader: Reader, name: str) -> None:
        series = reader.series(f"{name}/")
        self._points, self._steps = series["points"], series["steps"][0]

    def read(self, index: int, pose: Array, reach: float = np.inf) -> Array:
        """Return a cloud moved by a pose, without what then lies beyond `reach`."""
        steps = self._steps[index]
        matrix = (pose[:3] * [*steps[:3], 1]).astype(np.float32)
        return _unpack(self._points[index], matrix, np.float32(steps[3]), np.float32(reach))


@kernel
def _unpack(packed: Array, m: Array, value_step: np.float32, reach: np.float32) -> Array:
    points, count = np.empty((len(packed), 4), np.float32), 0
    for i in range(len(packed)):
        a, b, c = np.float32(packed[i, 0]), np.float32(packed[i, 1]), np.float32(packed[i, 2])
        x = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
        y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
        z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
        points[count, 0], points[count, 1], points[count, 2] = x, y, z
        points[count, 3] = np.float32(packed[i, 3]) * value_step
        count += x * x + y * y + z * z <= reach * reach
    return points[:count]
