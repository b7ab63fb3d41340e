"""Finds the pose first and names the place afterwards, by laying the query over the fused map everywhere.

A narrow LiDAR sees a part of what a panoramic one mapped, so no summary of a whole view can match the
two. docs/methods.md describes the search.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...geometry.transforms import planar, same_pose
from ...scene import ground
from ...scene.levelling import View
from ...support.kernels import Array
from ..base import Candidate, Index, MapLike, Method, smallest
from .fields import FINE_CELL, NEUTRAL, Cells, query_cells
from .lanes import LEVELS, RUN
from .sweep import HEADINGS, TILES, origin_runs, refine, score_rows, sweep
from .tiles import COARSE_CELL, RADIUS, build_tiles, has_path

# A row is one heading in one block of tiles. A share of the cells picks the rows that are worth all cells:
# SWEPT_ROWS of them, plus a share of the rest. From about 7 km both shares shrink, to keep a query quick.
SWEPT_ROWS = 120
ROWS_BESIDE = 24  # in its place, for the tiles beside the path
MANY_BLOCKS = 16
SHARES = (1 / 5, 0.03)
SHARES_OF_MANY = (2 / 15, 0.01)
RESCANNED = 3  # tiles whose other origins are looked at too
REPEATS = 6  # how many of those
SAME_METRES = 2.0  # within which two poses are one, at a street's scale
CLEAR_LEAD = 0.15  # of a pose on the path, beyond which poses beside the path are sought only nearby
TWIN_METRES = 60.0
FOREMOST = 2  # poses of each scale that are offered whatever their scores
FEWEST_PEAKS = 32
WORTH_REFINING = 0.6  # of the best coarse value


class _Peak(NamedTuple):
    value: float  # its mean value above neutral
    yaw: float
    row: int
    column: int
    tile: int
    coarse: float  # the same before it was refined


class _Found(NamedTuple):
    score: float
    pose: Array
    tile: int
    foremost: bool  # of its scale, in a map that has several


class BevSearch(Method):
    name = "bev_search"
    slack = 0.0

    def recipe(self) -> list[Any]:
        return [9]

    def cloud_recipe(self, lidar_map: MapLike) -> list[Any]:
        return []  # tiles come from the fused surfaces, which no setting of a query changes

    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        return build_tiles(lidar_map)

    def load(self, lidar_map: MapLike, index: Index) -> None:
        self._map, self._fine, self._blocks = lidar_map, index["fine"], index["coarse"]
        layout, self._scales, self._frames, self._grounds = (
            np.concatenate(list(index[name])) for name in ("layout", "scale", "frame", "ground")
        )
        self._places, self._fields, self._shifts = layout[:, 0], layout[:, 1].tolist(), layout[:, 2:]
        self._beside = self._shifts.any(axis=1) & has_path(lidar_map)
        self._used_scales = np.unique(self._scales).tolist()
        many = np.count_nonzero(~self._beside) >= MANY_BLOCKS * TILES
        self._cell_share, self._row_share = SHARES_OF_MANY if many else SHARES
        self._runs = origin_runs(RADIUS)
        self._origins = (self._runs[:, None] + np.outer(range(RUN), [0, 1])).reshape(-1, 2)

    def describe(self, view: View) -> dict[float, Cells]:
        """Return the query's cells at each scale that the map has, and at which it shows any."""
        most = self.settings.bev_search.points
        few = round(self._cell_share * most)
        return {scale: cells for scale in self._used_scales if (cells := query_cells(view, scale, few, most))}

    def search(
        self, descriptor: dict[float, Cells], count: int, allowed: Array | None = None
    ) -> list[Candidate]:
        wanted = (self._places >= 0) & (True if allowed is None else allowed[self._places])
        peaks = self._refined(descriptor, wanted & ~self._beside, FEWEST_PEAKS)
        found = self._distinct(peaks, count)
        if _lead(found, 0) > CLEAR_LEAD:  # its twin may still lie beside the path, as across a hall
            wanted &= np.abs(self._frames[:, :3, 3] - found[0].pose[:3, 3]).max(axis=1) < TWIN_METRES
        if beside := self._refined(descriptor, wanted & self._beside, 0, max(peaks).coarse if peaks else 0):
            found = self._distinct(peaks + beside, count)
        return [
            Candidate(
                self._map.nearest_place(pose[:3, 3], allowed),
                score,
                _lead(found, rank) > self.settings.bev_search.min_margin,
                partial(np.copy, pose),
                int(self._places[tile]),
                foremost,
            )
            for rank, (score, pose, tile, foremost) in enumerate(found[:count])
        ]

    def _refined(
        self, descriptor: dict[float, Cells], wanted: Array, fewest: int, best: float = 0
    ) -> list[_Peak]:
        """Refine the `fewest` best coarse poses of some tiles, and all others that come near the `best`."""
        peaks = []
        for scale, cells in descriptor.items():
            found = self._peaks(
                cells, wanted & (self._scales == scale), SWEPT_ROWS if fewest else ROWS_BESIDE
            )
            for rank, (total, tile, heading, origin) in enumerate(found):
                coarse = total / len(cells.coarse) - NEUTRAL
                best = max(best, coarse)
                if rank < fewest or coarse > WORTH_REFINING * best:
                    at = origin + self._shifts[tile]
                    value, yaw, row, column = refine(self._fine[self._fields[tile]], cells.fine, at, heading)
                    peaks.append(_Peak(value - NEUTRAL, yaw, row, column, tile, coarse))
                elif rank > RESCANNED * (REPEATS + 1):
                    break
        return peaks

    def _distinct(self, peaks: list[_Peak], count: int) -> list[_Found]:
        """Return the best poses, each once: `count` of them if there are enough, and then a runner-up.

        Scores at different scales compare poorly, so each scale's foremost are among them.
        """
        found: list[_Found] = []
        scales = {self._scales[peak.tile] for peak in peaks}
        spare = dict.fromkeys(scales, min(FOREMOST, count // 4) * (len(scales) > 1))
        for value, yaw, row, column, tile, _ in sorted(peaks, reverse=True):
            scale = self._scales[tile]
            if len(found) > count:
                break
            if not spare[scale] and any(spare.values()) and len(found) + sum(spare.values()) >= count:
                continue
            x, y = row * FINE_CELL * scale, column * FINE_CELL * scale
            centre = np.rint(self._shifts[tile] * COARSE_CELL * scale / ground.CELL) * ground.CELL
            z = ground.ground_at(self._grounds[tile], x - centre[0], y - centre[1]) + ground.SENSOR_HEIGHT
            pose = self._frames[tile] @ planar(yaw, x, y, z)
            if not any(same_pose(pose, other.pose, SAME_METRES * scale) for other in found):
                found.append(_Found(value / (LEVELS - 1 - NEUTRAL), pose, tile, spare[scale] > 0))
                spare[scale] = max(spare[scale] - 1, 0)
        return found

    def _peaks(self, cells: Cells, wanted: Array, least_rows: int) -> Iterator[tuple[int, int, int, Array]]:
        """Yield sum, tile, heading and origin of the best coarse poses among some tiles."""
        wanted = wanted.reshape(-1, 1, TILES)
        if not len(blocks := np.flatnonzero(wanted.any(axis=(1, 2)))):
            return
        rows = np.ones((len(blocks), HEADINGS), bool)
        if (kept := least_rows + round(self._row_share * rows.size)) < 0.7 * rows.size:
            promise = np.array([sweep(self._blocks[block], cells.few, self._runs) for block in blocks])
            rows[:] = False
            rows.flat[smallest(-(promise * wanted[blocks]).max(axis=2).ravel().astype(np.int64), kept)] = True
        blocks, rows = blocks[rows.any(axis=1)], rows[rows.any(axis=1)]
        maxima, scored = np.zeros((*rows.shape, TILES), np.uint16), []
        for block, own, best in zip(blocks, map(np.flatnonzero, rows), maxima, strict=True):
            found = score_rows(self._blocks[block], cells.coarse, self._runs, own, best)
            scored.append(dict(zip(own.tolist(), found, strict=True)))
        best = np.hstack(list(maxima * wanted[blocks]))
        summits = (best > np.roll(best, 1, axis=0)) & (best >= np.roll(best, -1, axis=0))
        headings, lanes = np.divmod(np.flatnonzero(summits), best.shape[1])
        top = smallest(-best[headings, lanes].astype(np.int64), self.settings.bev_search.peaks)
        for rank, (lane, heading) in enumerate(zip(lanes[top].tolist(), headings[top].tolist(), strict=True)):
            scores = scored[lane // TILES][heading][:, lane % TILES]
            tile, origin = int(blocks[lane // TILES]) * TILES + lane % TILES, self._origins[scores.argmax()]
            yield best[heading, lane], tile, heading, origin
            # Along a row of like houses, a tile's best origin may be the wrong one.
            for _ in range(REPEATS if rank < RESCANNED else 0):
                scores[np.abs(self._origins - origin).max(axis=1) <= 1] = 0
                yield scores.max(), tile, heading, (origin := self._origins[scores.argmax()])


def _lead(found: list[_Found], rank: int) -> float:
    """Return by how much a pose's score exceeds the second best."""
    scores = [score for score, *_ in found] + [0.0, 0.0]
    return scores[rank] - scores[1]
