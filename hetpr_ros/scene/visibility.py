"""What a sensor would see of a fused cloud."""

import numpy as np

from ..geometry.transforms import bearing
from ..support.kernels import Array, kernel

_COLUMNS = 360
_ROWS = 180
_PIXEL = 2 * np.pi / _COLUMNS
_POINT_RADIUS = 0.2


@kernel
def _pixels(points: Array) -> tuple[Array, Array, Array]:
    """Return each point's row, column and range."""
    xs, ys, ranges = points[:, 0].copy(), points[:, 1].copy(), points[:, 2].copy()
    rows, columns, per_radian = (
        np.empty(len(xs), np.int32),
        np.empty(len(xs), np.int32),
        np.float32(1 / _PIXEL),
    )
    for i in range(len(xs)):
        x, y, z = xs[i], ys[i], ranges[i]
        ranges[i] = max(np.sqrt(x * x + y * y + z * z), np.float32(1e-3))
        rows[i] = np.int32(min(bearing(z, np.sqrt(x * x + y * y)) * per_radian, np.float32(_ROWS - 1)))
        columns[i] = np.int32(min(bearing(x, y) * per_radian, np.float32(_COLUMNS - 1)))
    return rows, columns, ranges


@kernel
def visible(points: Array) -> Array:
    """Return the points that no nearer surface hides, by drawing each as a disc into a range image."""
    image = np.full((_ROWS, _COLUMNS), np.inf, np.float32)
    rows, columns, distances = _pixels(points)
    for i in range(len(points)):
        row, column, distance = rows[i], columns[i], distances[i]
        spread = min(int(_POINT_RADIUS / (distance * _PIXEL) + 0.5), 8)
        for r in range(max(row - spread, 0), min(row + spread + 1, _ROWS)):
            for c in range(column - spread, column + spread + 1):
                image[r, c % _COLUMNS] = min(image[r, c % _COLUMNS], distance)
    seen = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        # The allowance keeps the ground, whose discs overlap at grazing angles.
        seen[i] = distances[i] <= 1.25 * image[rows[i], columns[i]] + 0.5
    return points[seen]
