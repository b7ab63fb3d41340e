"""What a sensor at the origin would see of a fused cloud."""

import numpy as np

from ..kernels import Array, kernel

_COLUMNS, _ROWS = 360, 180
_PIXEL = 2 * np.pi / _COLUMNS
_POINT_RADIUS = 0.2


@kernel
def visible(points: Array) -> Array:
    """Return the points that no nearer surface hides, by drawing each as a disc into a range image."""
    image = np.full((_ROWS, _COLUMNS), np.inf, np.float32)
    pixels, ranges = np.empty((len(points), 2), np.int32), np.empty(len(points), np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        ranges[i] = max(np.sqrt(x * x + y * y + z * z), 1e-3)
        row = min(int(np.arccos(min(max(z / ranges[i], -1), 1)) / _PIXEL), _ROWS - 1)
        column = int((np.arctan2(y, x) + np.pi) / _PIXEL) % _COLUMNS
        pixels[i, 0], pixels[i, 1] = row, column
        spread = min(int(_POINT_RADIUS / (ranges[i] * _PIXEL) + 0.5), 8)
        for r in range(max(row - spread, 0), min(row + spread + 1, _ROWS)):
            for c in range(column - spread, column + spread + 1):
                image[r, c % _COLUMNS] = min(image[r, c % _COLUMNS], ranges[i])
    seen = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        # The allowance keeps the ground, whose discs overlap at grazing angles.
        seen[i] = ranges[i] <= 1.25 * image[pixels[i, 0], pixels[i, 1]] + 0.5
    return points[seen]
