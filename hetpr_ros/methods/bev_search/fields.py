"""Bird's-eye score fields of the map, and the query cells that are laid over them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from ...geometry.voxels import downsample, strided
from ...scene.ground import heights_above
from ...scene.levelling import View
from ...support.kernels import Array, kernel
from .lanes import LEVELS, ROWS

# Lengths on the ground plane are a street's; they shrink with a tile's scale. Heights do not.
# a coarse cell is this many fine ones
FINE_CELL = 0.75
COARSE_STEP = 2
REACH = 66.0  # of the query
FINE_BLUR = 0.45
COARSE_BLUR = 0.9
CLUTTER_WINDOW = 7.5
GROUND_TOP = 0.4
BAND_EDGES = np.array([0.5, 1.5, 3.0, 6.0, 25.0])  # above the ground
BANDS = len(BAND_EDGES) - 1
LOW_BANDS = 2  # every LiDAR that saw the ground in a cell would have seen these above it
BAND_OVERLAP = 0.12  # the map's bands are wider by this share of each edge's height
NEUTRAL = 7  # the field's value where nothing is known
OPEN_COST = 0.5
FINE_POINTS = 3  # times as many as the coarse pass has
ENOUGH_POINTS = 80_000
SECTORS = 120


@dataclass(frozen=True)
class Cells:
    """Rows of x and y, in fine cells from the sensor, and the band. Each length is a multiple of ROWS."""

    few: Array
    coarse: Array
    fine: Array


def query_cells(view: View, scale: float, few: int, most: int) -> Cells | None:
    """Return the cells of a query's structure, or None if it shows next to none."""
    points = strided(view.points, ENOUGH_POINTS)
    heights = heights_above(view.ground, points)
    structure = downsample(_banded(points, heights, FINE_CELL * scale), 0.7)
    if len(structure) < ROWS // 2:
        return None
    coarse = _ordered(downsample(structure, COARSE_STEP))
    return Cells(
        _spread(coarse, few), _spread(coarse, most), _spread(_ordered(structure), FINE_POINTS * most)
    )


@kernel
def _banded(points: Array, heights: Array, cell: float) -> Array:
    """Return x and y in cells, a z that keeps the bands in separate voxels, and the band."""
    kept, count = np.empty((len(points), 4), np.float32), 0
    for i in range(len(points)):
        x, y, band = points[i, 0] / np.float32(cell), points[i, 1] / np.float32(cell), -1
        for edge in range(BANDS + 1):
            band += heights[i] > BAND_EDGES[edge]
        kept[count, 0], kept[count, 1], kept[count, 2], kept[count, 3] = x, y, 8 * band, band
        count += (x * x + y * y < (REACH / FINE_CELL) ** 2) & (band >= 0) & (band < BANDS)
    return kept[:count]


def _ordered(cells: Array) -> Array:
    """Return x, y and band, ordered so that neighbouring rows read neighbouring memory."""
    x, y, _, band = cells.T.astype(np.float64)
    order = np.argsort((band * 1e3 + np.floor(x / (4 * COARSE_STEP))) * 1e3 + y)
    return cells.take(order, axis=0).take([0, 1, 3], axis=1)


def _spread(cells: Array, most: int) -> Array:
    """Return an even sample."""
    count = -(-min(len(cells), most) // ROWS) * ROWS
    return cells.take(np.arange(count) * len(cells) // count, axis=0)


def score_fields(points: Array, heights: Array, scale: float, half: int) -> tuple[Array, Array, Array]:
    """Return the fine and coarse field of fused points, out to `half` fine cells from the origin, and
    which coarse cells show ground to stand on.

    A hit in clutter earns little, structure over known open ground costs, and unseen space is neutral.
    """
    hits = _hits(points, heights, FINE_CELL * scale, half)
    ground, bands = hits[0], hits[1:]
    # What was there only while a few frames passed, such as traffic, has much more ground beneath it.
    occupied = bands > 0
    occupied[0] &= bands[0] >= ground / 4
    open_ground = scipy.ndimage.maximum_filter(ground > 0, 3)
    fields = []
    for blur, step in ((FINE_BLUR, 1), (COARSE_BLUR, COARSE_STEP)):
        near = _nearness(occupied, blur / FINE_CELL, step)
        window = round(CLUTTER_WINDOW / FINE_CELL / step) | 1
        clutter = scipy.ndimage.uniform_filter(near, (1, window, window))
        value = near - clutter
        value[:LOW_BANDS] -= OPEN_COST * open_ground[::step, ::step] * (1 - near[:LOW_BANDS])
        fields.append(np.rint(NEUTRAL + (LEVELS - 1 - NEUTRAL) * value).clip(0, LEVELS - 1).astype(np.uint8))
    standable = ((ground > 0) | _in_sight(occupied[1])) & ~occupied[0]
    clear = scipy.ndimage.uniform_filter(standable.astype(np.float32), COARSE_STEP)
    return fields[0], fields[1], clear[::COARSE_STEP, ::COARSE_STEP] > 0.5


def _in_sight(obstacles: Array) -> Array:
    """Return the cells between a field's centre and the first obstacle, where there is one.

    A low sensor sees little of the floor there, but has seen that there is room.
    """
    ranges, sectors = _polar(len(obstacles))
    first = np.full(SECTORS, np.inf)
    np.minimum.at(first, sectors[obstacles], ranges[obstacles])
    return ranges < np.where(np.isfinite(first), first, 0)[sectors]


@cache
def _polar(side: int) -> tuple[Array, Array]:
    x, y = np.mgrid[:side, :side] - side // 2
    return np.hypot(x, y), np.floor(np.arctan2(y, x) / (2 * np.pi) * SECTORS).astype(int) % SECTORS


@kernel
def _hits(points: Array, heights: Array, cell: float, half: int) -> Array:
    side = 2 * half + 1
    hits = np.zeros((1 + BANDS, side, side), np.float32)
    for i in range(len(points)):
        row, column = (
            int(np.floor(points[i, 0] / cell + half + 0.5)),
            int(np.floor(points[i, 1] / cell + half + 0.5)),
        )
        if 0 <= row < side and 0 <= column < side:
            hits[0, row, column] += points[i, 3] * (abs(heights[i]) < GROUND_TOP)
            for band in range(BANDS):
                low, high = BAND_EDGES[band] * (1 - BAND_OVERLAP), BAND_EDGES[band + 1] * (1 + BAND_OVERLAP)
                hits[1 + band, row, column] += points[i, 3] * (low < heights[i] < high)
    return hits


@kernel
def _nearness(occupied: Array, sigma: float, step: int) -> Array:
    """Return a Gaussian of the distance to the nearest occupied cell, at every `step`th cell."""
    side, spread = occupied.shape[1], int(2.8 * sigma)
    falloff = np.exp(-(np.arange(-spread, spread + 1) ** 2) / (2 * sigma**2)).astype(np.float32)
    near = np.zeros((BANDS, (side - 1) // step + 1, (side - 1) // step + 1), np.float32)
    for band in range(BANDS):
        for row in range(side):
            for column in range(side):
                if not occupied[band, row, column]:
                    continue
                for r in range(
                    (max(row - spread, 0) + step - 1) // step, min(row + spread, side - 1) // step + 1
                ):
                    for c in range(
                        (max(column - spread, 0) + step - 1) // step,
                        min(column + spread, side - 1) // step + 1,
                    ):
                        value = falloff[r * step - row + spread] * falloff[c * step - column + spread]
                        near[band, r, c] = max(near[band, r, c], value)
    return near
