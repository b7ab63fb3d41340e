"""Range images: what a sensor would see of a fused cloud, and what a sensor saw through."""

import numpy as np

from ..kernels import Array, kernel
from .transforms import bearing

_COLUMNS, _ROWS = 360, 180
_PIXEL = 2 * np.pi / _COLUMNS
_POINT_RADIUS = 0.2
_RANGE_SHARE = 0.03  # of a range, added to the tolerance: a small turn moves far surfaces much


@kernel
def _pixel(points: Array, i: int, eye_z: float) -> tuple[int, int, float]:
    """Return a point's row, column and range, as seen from a height above the origin."""
    x, y, z = points[i, 0], points[i, 1], np.float32(points[i, 2] - eye_z)
    distance = max(np.sqrt(x * x + y * y + z * z), np.float32(1e-3))
    row = min(int(bearing(z, np.sqrt(x * x + y * y)) / _PIXEL), _ROWS - 1)
    return row, min(int(bearing(x, y) / _PIXEL), _COLUMNS - 1), distance


@kernel
def visible(points: Array) -> Array:
    """Return the points that no nearer surface hides, by drawing each as a disc into a range image."""
    image = np.full((_ROWS, _COLUMNS), np.inf, np.float32)
    for i in range(len(points)):
        row, column, distance = _pixel(points, i, 0.0)
        spread = min(int(_POINT_RADIUS / (distance * _PIXEL) + 0.5), 8)
        for r in range(max(row - spread, 0), min(row + spread + 1, _ROWS)):
            for c in range(column - spread, column + spread + 1):
                image[r, c % _COLUMNS] = min(image[r, c % _COLUMNS], distance)
    seen = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        row, column, distance = _pixel(points, i, 0.0)
        # The allowance keeps the ground, whose discs overlap at grazing angles.
        seen[i] = distance <= 1.25 * image[row, column] + 0.5
    return points[seen]


class Sight:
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
    for i in range(len(points)):
        row, column, distance = _pixel(points, i, eye_z)
        image[row, column] = min(image[row, column], distance)
    return image


@kernel
def _seen_through(points: Array, eye_z: float, ranges: Array, clear: Array, tolerance: float) -> float:
    through = confirmed = 0.0
    for i in range(len(points)):
        row, column, distance = _pixel(points, i, eye_z)
        allowed = tolerance + _RANGE_SHARE * distance
        if abs(distance - ranges[row, column]) < allowed:
            confirmed += points[i, 3]
        elif distance < clear[row, column] - allowed and ranges[row, column] < np.inf:
            through += points[i, 3]
    return through / max(through + confirmed, 1.0)
