"""The ground surface of a levelled cloud, followed outward from beneath the sensor.

Following it, rather than taking each cell's lowest point, keeps a bridge apart from the road below.
"""

from functools import cache

import numpy as np

from ..support.kernels import Array, kernel

SENSOR_HEIGHT = 1.73  # every level frame is put this far above the ground: what the baselines assume
CELL = 2.0
HALF = 52  # cells from the centre to the edge; points beyond count as in the edge's cells
SIDE = 2 * HALF + 1


def follow_ground(points: Array) -> Array:
    """Return the ground's z on a square grid around the origin."""
    return _follow(points, _outward())


@kernel
def _cell(metres: float, half: int) -> int:
    return min(max(int(metres / CELL + half + 0.5), 0), 2 * half)


@kernel
def ground_at(ground: Array, x: float, y: float) -> float:
    return ground[_cell(x, len(ground) // 2), _cell(y, len(ground) // 2)]


@kernel
def heights_above(ground: Array, points: Array) -> Array:
    heights = np.empty(len(points), np.float32)
    for i in range(len(points)):
        heights[i] = points[i, 2] - ground[_cell(points[i, 0], HALF), _cell(points[i, 1], HALF)]
    return heights


@cache
def _outward() -> Array:
    return np.argsort(np.hypot(*np.mgrid[-HALF : HALF + 1, -HALF : HALF + 1]), axis=None, kind="stable")


@kernel
def _surface(z: Array, low: float, high: float) -> float:
    """Return the height of the fullest thin layer between `low` and `high`, or NaN if none is clear above."""
    best, height = 0.0, np.nan
    for layer in np.arange(low + 0.15, high, 0.15):
        inside, above, total = 0, 0, 0.0
        for value in z:
            within = abs(value - layer) <= 0.15
            inside += within
            total += value * within
            above += (value > layer + 0.15) & (value < layer + 0.9)
        if inside - 0.7 * above > 1.3 * best:
            best, height = inside - 0.7 * above, total / inside
    return height


@kernel
def _follow(points: Array, outward: Array) -> Array:
    cells, ends = np.empty(len(points), np.int32), np.zeros(SIDE * SIDE + 1, np.int64)
    for i in range(len(points)):
        cells[i] = _cell(points[i, 0], HALF) * SIDE + _cell(points[i, 1], HALF)
        ends[cells[i] + 1] += 1
    starts, z = np.zeros(len(ends), np.int64), np.empty(len(points), np.float32)
    for cell in range(1, len(ends)):
        starts[cell] = ends[cell] = ends[cell] + ends[cell - 1]
    for i in range(len(points)):
        z[ends[cells[i]]] = points[i, 2]
        ends[cells[i]] += 1

    ground = np.zeros((SIDE, SIDE), np.float32)
    unseen = np.full((SIDE, SIDE), np.inf)  # metres from the last cell where the ground was seen
    for cell in outward:
        row, column = cell // SIDE, cell % SIDE
        total, weight, gap = -SENSOR_HEIGHT * 1e-9, 1e-9, np.inf
        for r in range(max(row - 1, 0), min(row + 2, SIDE)):
            for c in range(max(column - 1, 0), min(column + 2, SIDE)):
                trust = 1 / (1 + unseen[r, c])
                total, weight, gap = total + trust * ground[r, c], weight + trust, min(gap, unseen[r, c])
        expected, gap = total / weight, (gap + CELL if np.isfinite(gap) else CELL)
        low, high = expected - min(0.4 + 0.12 * gap, 2.0), expected + min(0.25 + 0.05 * gap, 0.7)
        seen = _surface(z[starts[cell] : ends[cell]], low, high) if ends[cell] > starts[cell] else np.nan
        ground[row, column], unseen[row, column] = (expected, gap) if np.isnan(seen) else (seen, 0.0)
    return ground
