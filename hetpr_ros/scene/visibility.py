"""Range images: what a sensor would see of a fused cloud, and what a sensor saw through."""

import numpy as np

from ..geometry.transforms import bearing
from ..support.kernels import Array, kernel

_COLUMNS = 360
_ROWS = 180
_PIXEL = 2 * np.pi / _COLUMNS
_POINT_RADIUS = 0.2
_RANGE_SHARE = 0.03  # of a range, added to the tolerance: a small turn moves far surfaces much


@kernel
def _pixels(points: Array, eye_z: float) -> tuple[Array, Array, Array]:
    """Return each point's row, column and range, as seen from a height above the origin."""
    xs, ys, ranges = points[:, 0].copy(), points[:, 1].copy(), points[:, 2] - np.float32(eye_z)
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
    rows, columns, distances = _pixels(points, 0.0)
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


class RangeImage:
    """How far a sensor, `eye_z` above its cloud's origin, saw in each direction."""

    def __init__(self, points: Array, eye_z: float) -> None:
        self._eye_z = eye_z
        self._ranges = _nearest(points, eye_z)
        # Space counts as clear only up to the nearest return around a pixel, which forgives edges and poles.
        rows = np.minimum(self._ranges, np.minimum(np.roll(self._ranges, 1, 0), np.roll(self._ranges, -1, 0)))
        self._clear = np.minimum(rows, np.minimum(np.roll(rows, 1, 1), np.roll(rows, -1, 1)))

    def seen_through(self, surfaces: Array, tolerance: float) -> float:
        """Return the share of some surfaces that the sensor looked through, of those that it could check.

        The fourth column is each point's weight.
        """
        return _seen_through(surfaces, self._eye_z, self._ranges, self._clear, tolerance)


@kernel
def _nearest(points: Array, eye_z: float) -> Array:
    image = np.full((_ROWS, _COLUMNS), np.inf, np.float32)
    rows, columns, distances = _pixels(points, eye_z)
    for i in range(len(points)):
        image[rows[i], columns[i]] = min(image[rows[i], columns[i]], distances[i])
    return image


@kernel
def _seen_through(points: Array, eye_z: float, ranges: Array, clear: Array, tolerance: float) -> float:
    through = confirmed = 0.0
    rows, columns, distances = _pixels(points, eye_z)
    for i in range(len(points)):
        seen, distance = ranges[rows[i], columns[i]], distances[i]
        allowed = tolerance + _RANGE_SHARE * distance
        confirmed += points[i, 3] * (abs(distance - seen) < allowed)
        through += points[i, 3] * ((distance < clear[rows[i], columns[i]] - allowed) & (seen < np.inf))
    return through / max(through + confirmed, 1.0)
