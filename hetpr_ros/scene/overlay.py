"""A map's surfaces as columns of bits, over which a query is slid to see where else it would fit."""

import numpy as np

from ..support.kernels import Array, kernel
from .bit_rows import LANES, count_bits

# of a column, and how many of them are under z = 0
LAYERS = 32
LAYERS_BELOW = 8
LAYER_STRETCH = 1.5  # a layer's thickness, in cells


class Overlay:
    """Marks every cell within half a cell of a surface point, around a query and `margin` cells beyond."""

    def __init__(self, surfaces: Array, query: Array, cell: float, margin: int) -> None:
        self.cell = cell
        axes = np.ascontiguousarray(query[:, :2].T)
        self._corner = axes.min(axis=1).astype(np.float64) - (margin + 1) * cell
        rows, columns = (np.ptp(axes, axis=1) / cell).astype(int) + 2 * margin + 3
        self._planes = _mark(surfaces, self._corner, cell, rows, columns)

    def hits(self, query: Array, reach: int) -> Array:
        """Return how many points land on a surface at each shift, from -reach to reach cells in x and y."""
        return _slide(self._planes, query, self._corner, self.cell, reach)


def within_layers(points: Array, cell: float) -> Array:
    """Return which points are at a height that an overlay with this cell size holds."""
    layer = points[:, 2] / (cell * LAYER_STRETCH) + LAYERS_BELOW
    return (layer > 0.5) & (layer < LAYERS - 0.5)


@kernel
def _mark(points: Array, corner: Array, cell: float, rows: int, columns: int) -> Array:
    """Return planes of bytes, each with eight layers."""
    grid = np.zeros((rows, columns), np.uint32)
    for i in range(len(points)):
        row, column = (points[i, 0] - corner[0]) / cell - 0.5, (points[i, 1] - corner[1]) / cell - 0.5
        layer = points[i, 2] / (cell * LAYER_STRETCH) + LAYERS_BELOW - 0.5
        if 0 <= row < rows - 1 and 0 <= column < columns - 1 and 0 <= layer < LAYERS - 1:
            grid[int(row), int(column)] |= np.uint32(3 << int(layer))
    planes, spread = np.zeros((LAYERS // 8, rows, columns + LANES), np.uint8), np.zeros(columns, np.uint32)
    for r in range(1, rows):
        above, own = grid[r - 1], grid[r]
        for c in range(columns - 1):
            spread[c + 1] = own[c] | own[c + 1] | above[c] | above[c + 1]
        for plane in range(LAYERS // 8):
            target = planes[plane, r]
            for c in range(columns):
                target[c] = np.uint8(spread[c] >> np.uint32(8 * plane))
    return planes


@kernel
def _slide(planes: Array, points: Array, corner: Array, cell: float, reach: int) -> Array:
    side, (_, rows, stride) = 2 * reach + 1, planes.shape
    width = (side + LANES - 1) // LANES * LANES
    flat, hits = planes.reshape(-1), np.zeros((side, side), np.uint32)
    for first in range(0, len(points), 255):  # as many as a byte can count
        counts = np.zeros(side * width, np.uint8)
        for i in range(first, min(first + 255, len(points))):
            row = int((points[i, 0] - corner[0]) / cell) - reach
            column = int((points[i, 1] - corner[1]) / cell) - reach
            layer = points[i, 2] / (cell * LAYER_STRETCH) + LAYERS_BELOW
            if not (0 <= layer < LAYERS and 0 <= row <= rows - side and 0 <= column <= stride - LANES - side):
                continue
            start, bit = ((int(layer) >> 3) * rows + row) * stride + column, np.uint8(int(layer) & 7)
            for r in range(side):
                for c in range(0, width, LANES):
                    count_bits(counts, r * width + c, flat, start + r * stride + c, bit)
        hits += counts.reshape(side, -1)[:, :side]
    return hits
