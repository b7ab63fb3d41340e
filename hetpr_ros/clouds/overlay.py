"""A map's surfaces as columns of bits, over which a query is slid to see where else it would fit."""

import numpy as np

from ..kernels import Array, kernel

LAYERS, LAYERS_BELOW = 32, 8  # of a column, and how many of them are under z = 0
LAYER_STRETCH = 1.5  # a layer's thickness, in cells


class Overlay:
    """Marks every cell within half a cell of a surface point, around a query and `margin` cells beyond."""

    def __init__(self, surfaces: Array, query: Array, cell: float, margin: int) -> None:
        self.cell = cell
        self._corner = query[:, :2].min(axis=0).astype(np.float64) - (margin + 1) * cell
        rows, columns = (np.ptp(query[:, :2], axis=0) / cell).astype(int) + 2 * margin + 3
        self._columns = _mark(surfaces, self._corner, cell, rows, columns)

    def hits(self, query: Array, reach: int) -> Array:
        """Return how many points land on a surface at each shift, from -reach to reach cells in x and y."""
        return _slide(self._columns, query, self._corner, self.cell, reach)


def within_layers(points: Array, cell: float) -> Array:
    """Return which points are at a height that an overlay with this cell size holds."""
    layer = points[:, 2] / (cell * LAYER_STRETCH) + LAYERS_BELOW
    return (layer > 0.5) & (layer < LAYERS - 0.5)


@kernel
def _mark(points: Array, corner: Array, cell: float, rows: int, columns: int) -> Array:
    grid = np.zeros((rows, columns), np.uint32)
    for i in range(len(points)):
        row, column = (points[i, 0] - corner[0]) / cell - 0.5, (points[i, 1] - corner[1]) / cell - 0.5
        layer = points[i, 2] / (cell * LAYER_STRETCH) + LAYERS_BELOW - 0.5
        if 0 <= row < rows - 1 and 0 <= column < columns - 1 and 0 <= layer < LAYERS - 1:
            grid[int(row), int(column)] |= np.uint32(3 << int(layer))
    for r in range(rows - 1, 0, -1):
        for c in range(columns - 1, 0, -1):
            grid[r, c] |= grid[r - 1, c] | grid[r, c - 1] | grid[r - 1, c - 1]
    return grid


@kernel
def _slide(grid: Array, points: Array, corner: Array, cell: float, reach: int) -> Array:
    side = 2 * reach + 1
    hits = np.zeros((side, side), np.uint32)
    for i in range(len(points)):
        row, column = (
            int((points[i, 0] - corner[0]) / cell) - reach,
            int((points[i, 1] - corner[1]) / cell) - reach,
        )
        layer = points[i, 2] / (cell * LAYER_STRETCH) + LAYERS_BELOW
        if not (
            0 <= layer < LAYERS and 0 <= row <= grid.shape[0] - side and 0 <= column <= grid.shape[1] - side
        ):
            continue
        bit = np.uint32(layer)
        for r in range(side):
            source, target = grid[row + r, column : column + side], hits[r]
            for c in range(side):
                target[c] = np.uint32(target[c] + np.uint32(np.uint32(source[c] >> bit) & np.uint32(1)))
    return hits
