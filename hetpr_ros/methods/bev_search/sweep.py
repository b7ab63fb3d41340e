"""Scoring a query at every pose of every tile, and refining the best."""

import numpy as np

from ...support.kernels import Array, kernel
from .fields import COARSE_STEP
from .lanes import HALF, ROWS, RUN, WINDOW, add_run, add_window, prefetch, raise_to_maxima

TILES = 2 * HALF  # per block; the tile is a coarse field's innermost axis, so one add serves them all
HEADINGS = 120
TURNS = np.radians([-1.8, -0.9, 0.0, 0.9, 1.8])


def origin_runs(radius: float) -> Array:
    """Return row and column of the first of each RUN neighbouring coarse cells, covering a disc."""
    runs = []
    for row in range(-int(radius + 0.5), int(radius + 0.5) + 1):
        half = int(np.sqrt((radius + 0.5) ** 2 - row**2))
        spare = -(2 * half + 1) % RUN
        runs += [(row, column) for column in range(-half - spare // 2, half + 1, RUN)]
    return np.array(runs, np.int64)


@kernel
def _offsets(cells: Array, yaw: float, step: int, side: int, at: tuple[int, int], offsets: Array) -> None:
    """Fill in where each cell falls when the query is turned by `yaw`, `at` some cells from a field's centre.

    Those that fall outside are moved to the edge.
    """
    cos, sin = np.float32(np.cos(yaw) / step), np.float32(np.sin(yaw) / step)
    down, across = np.float32(side // 2 + 0.5 + at[0]), np.float32(side // 2 + 0.5 + at[1])
    first, last = np.float32(0), np.float32(side - WINDOW)
    for i in range(len(cells)):
        row = np.int32(min(max(cos * cells[i, 0] - sin * cells[i, 1] + down, first), last))
        column = np.int32(min(max(sin * cells[i, 0] + cos * cells[i, 1] + across, first), last))
        band = np.int32(cells[i, 2])
        if step == 1:  # a fine field has two bands in each byte
            offsets[i] = (((band >> 1) * side + row) * side + column) * 2 + (band & 1)
        else:
            offsets[i] = ((band * side + row) * side + column) * HALF


@kernel
def scores_at(block: Array, cells: Array, runs: Array, heading: int) -> Array:
    """Return the coarse score of every origin (rows) in every tile of a block (columns)."""
    side = block.shape[1]
    offsets, sums = np.empty(len(cells), np.int64), np.zeros((RUN * len(runs), TILES), np.uint16)
    _offsets(cells, 2 * np.pi * heading / HEADINGS, COARSE_STEP, side, (0, 0), offsets)
    for first in range(0, len(cells), ROWS):
        for run in range(len(runs)):
            start = (runs[run, 0] * side + runs[run, 1]) * HALF
            add_run(sums, run * RUN * TILES, block, start, offsets, first)
    return sums


@kernel
def sweep(block: Array, cells: Array, runs: Array) -> Array:
    """Return the best coarse score of any origin, per heading and tile."""
    best = np.zeros((HEADINGS, TILES), np.uint16)
    prefetch(block)
    for heading in range(HEADINGS):
        raise_to_maxima(scores_at(block, cells, runs, heading), best[heading], TILES)
    return best


@kernel
def score_rows(block: Array, cells: Array, runs: Array, headings: Array, best: Array) -> list[Array]:
    """Return `scores_at` some headings, and put their maxima into those rows of `best`."""
    found = [scores_at(block, cells, runs, heading) for heading in headings]
    for i, heading in enumerate(headings):
        raise_to_maxima(found[i], best[heading], TILES)
    return found


@kernel
def refine(field: Array, cells: Array, origin: Array, heading: int) -> tuple[float, float, int, int]:
    """Return the best mean value, yaw, row and column on a fine field, near a coarse pose."""
    side, offsets = field.shape[1], np.empty(len(cells), np.int64)
    row, column = origin[0] * COARSE_STEP - WINDOW // 2, origin[1] * COARSE_STEP - WINDOW // 2
    best = (-1.0, 0.0, row, column)
    for turn in TURNS:
        yaw, sums = 2 * np.pi * heading / HEADINGS + turn, np.zeros((WINDOW, WINDOW), np.uint16)
        _offsets(cells, yaw, 1, side, (row, column), offsets)
        for first in range(0, len(cells), ROWS):
            for r in range(WINDOW):
                add_window(sums, r * WINDOW, field, r * side, offsets, first)
        for r in range(WINDOW):
            for c in range(WINDOW):
                if sums[r, c] / len(cells) > best[0]:
                    best = (sums[r, c] / len(cells), yaw, row + r, column + c)
    return best
