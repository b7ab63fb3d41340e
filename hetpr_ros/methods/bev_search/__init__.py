"""Finds the pose first and names the place afterwards, by laying the query over the fused map everywhere.

A narrow LiDAR sees a part of what a panoramic one mapped, so no summary of a whole view can match the
two. docs/methods.md describes the search.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy

from ...geometry.transforms import planar, same_pose
from ...scene import ground
from ...scene.levelling import View
from ...settings import Settings
from ...support.kernels import Array
from ...support.progress import progress
from ...support.threads import in_order
from ..base import Candidate, Index, MapLike, Method, smallest
from .fields import COARSE_STEP, FINE_CELL, NEUTRAL, REACH, Cells, query_cells, score_fields
from .lanes import LEVELS, RUN, halved
from .sweep import HEADINGS, TILES, origin_runs, refine, score_rows, sweep

SIDESTEP = 7.5  # how far from the mapped path a query may be, in a street
OWN_STRETCH = 30.0  # metres of path within which one tile may serve several places
# A row is one heading in one block of tiles. A share of the cells picks the rows that are worth all cells:
# SWEPT_ROWS of them, plus a share of the rest. From about 7 km both shares shrink, to keep a query quick.
SWEPT_ROWS = 120
MANY_BLOCKS = 16
SHARES = (1 / 5, 0.03)
SHARES_OF_MANY = (2 / 15, 0.01)
# tiles whose other origins are looked at too, and how many of those
RESCANNED = 3
REPEATS = 6


class BevSearch(Method):
    name = "bev_search"
    slack = 0.0
    rival_share = 0.5

    def recipe(self) -> list[Any]:
        return [3]

    def cloud_recipe(self, lidar_map: MapLike) -> list[Any]:
        return []  # tiles come from the fused surfaces, which no setting of a query changes

    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        sidestep, radius = _extents(lidar_map.scale)
        # Room for the query's reach from the outermost origin, and for refining there.
        half = COARSE_STEP * (int(REACH / FINE_CELL / COARSE_STEP + radius) + 6)
        kept = int(1.5 * sidestep / ground.CELL) + 2
        middle = slice(ground.HALF - kept, ground.HALF + kept + 1)
        anchors, frames, grounds, block = _tile_anchors(lidar_map, sidestep), [], [], []

        def draw(anchor: int) -> tuple[Array, Array, Array, Array]:
            frame = lidar_map.view(anchor, Settings())[1]
            points = lidar_map.surroundings(anchor, frame, 1.1 * half * FINE_CELL * lidar_map.scale)
            surface = ground.follow_ground(points)
            fields = score_fields(points, ground.heights_above(surface, points), lidar_map.scale, half)
            return frame, surface[middle, middle].copy(), *fields

        for frame, surface, fine, coarse in in_order(draw, progress(anchors, "drawing tiles")):
            frames.append(frame)
            grounds.append(surface)
            block.append(coarse)
            yield "fine", fine
            if len(block) == TILES or len(frames) == len(anchors):
                block += [np.zeros_like(coarse)] * (TILES - len(block))
                yield "coarse", halved(np.stack(block, axis=-1))
                block = []
        yield "anchors", np.array(anchors)
        yield "frames", np.array(frames)
        yield "grounds", np.array(grounds)

    def load(self, lidar_map: MapLike, index: Index) -> None:
        self._map, self._fine, self._blocks = lidar_map, index["fine"], list(index["coarse"])
        self._anchors, self._frames, self._grounds = (
            index[name][0] for name in ("anchors", "frames", "grounds")
        )
        self._cell_share, self._row_share = SHARES if len(self._blocks) < MANY_BLOCKS else SHARES_OF_MANY
        self._runs = origin_runs(_extents(lidar_map.scale)[1])
        self._origins = (self._runs[:, None] + np.outer(range(RUN), [0, 1])).reshape(-1, 2)

    def describe(self, view: View) -> Cells | None:
        most = self.settings.bev_search.points
        return query_cells(view, self._map.scale, round(self._cell_share * most), most)

    def search(self, descriptor: Cells | None, count: int, allowed: Array | None = None) -> list[Candidate]:
        if descriptor is None:
            return []
        refined = [
            (*refine(self._fine[tile], descriptor.fine, self._origins[origin], heading), tile)
            for tile, heading, origin in self._peaks(descriptor, allowed)
        ]
        found: list[tuple[float, Array, int]] = []
        for value, yaw, row, column, tile in sorted(refined, reverse=True):
            x, y = (cells * FINE_CELL * self._map.scale for cells in (row, column))
            z = ground.ground_at(self._grounds[tile], x, y) + ground.SENSOR_HEIGHT
            pose = self._frames[tile] @ planar(yaw, x, y, z)
            if not any(same_pose(pose, other, self._map.scale) for _, other, _ in found):
                found.append(((value - NEUTRAL) / (LEVELS - 1 - NEUTRAL), pose, tile))
                if len(found) > count:
                    break
        runner_up = found[1][0] if len(found) > 1 else 0.0
        return [
            Candidate(
                self._map.nearest_place(pose[:3, 3], allowed),
                score,
                score - runner_up > self.settings.bev_search.min_margin,
                partial(np.copy, pose),
                int(self._anchors[tile]),
            )
            for score, pose, tile in found[:count]
        ]

    def _peaks(self, descriptor: Cells, allowed: Array | None) -> list[tuple[int, int, int]]:
        """Return tile, heading and origin of the best coarse poses."""
        wanted = np.ones(len(self._frames), bool) if allowed is None else allowed[self._anchors]
        wanted = np.pad(wanted, (0, -len(wanted) % TILES)).reshape(-1, 1, TILES)
        rows = wanted.any(axis=2).repeat(HEADINGS, axis=1)
        if (kept := SWEPT_ROWS + round(self._row_share * rows.sum())) < 0.7 * rows.sum():
            promise = np.zeros(rows.shape, np.uint16)
            for block in np.flatnonzero(rows[:, 0]):
                promise[block] = (sweep(self._blocks[block], descriptor.few, self._runs) * wanted[block]).max(
                    axis=1
                )
            rows[:] = False
            rows.flat[smallest(-promise.ravel().astype(np.int64), kept)] = True
        maxima, scored = np.zeros((*rows.shape, TILES), np.uint16), {}
        for block in np.flatnonzero(rows.any(axis=1)).tolist():
            own = np.flatnonzero(rows[block])
            found = score_rows(self._blocks[block], descriptor.coarse, self._runs, own, maxima[block])
            scored[block] = dict(zip(own.tolist(), found, strict=True))
        best = np.hstack(list(maxima * wanted))
        summits = (best > np.roll(best, 1, axis=0)) & (best >= np.roll(best, -1, axis=0))
        headings, tiles = np.divmod(np.flatnonzero(summits), best.shape[1])
        top, peaks = smallest(-best[headings, tiles].astype(np.int64), self.settings.bev_search.peaks), []
        for rank, (tile, heading) in enumerate(zip(tiles[top].tolist(), headings[top].tolist(), strict=True)):
            scores = scored[tile // TILES][heading][:, tile % TILES]
            peaks.append((tile, heading, int(scores.argmax())))
            # Along a row of like houses, a tile's best origin may be the wrong one.
            for _ in range(REPEATS if rank < RESCANNED else 0):
                scores[np.abs(self._origins - self._origins[peaks[-1][2]]).max(axis=1) <= 1] = 0
                peaks.append((tile, heading, int(scores.argmax())))
        return peaks


def _extents(scale: float) -> tuple[float, float]:
    """Return the metres that a query may be off the path, and a tile's radius in coarse cells."""
    sidestep = SIDESTEP * min(1.0, 1.5 * scale)
    return sidestep, np.sqrt(2) * sidestep / (FINE_CELL * COARSE_STEP * scale)


def _tile_anchors(lidar_map: MapLike, sidestep: float) -> list[int]:
    """Choose the places to centre tiles on, so that each place has one nearby, on its level and stretch."""
    positions, anchors = lidar_map.positions, []
    lacking = np.ones(len(positions), bool)

    tree = scipy.spatial.KDTree(positions)

    def served_by(place: int) -> Array:
        near = np.array(tree.query_ball_point(positions[place], sidestep))
        same_level = np.abs((positions[near] - positions[place]) @ lidar_map.up) < 1.5
        return near[same_level & (np.abs(lidar_map.along[near] - lidar_map.along[place]) <= OWN_STRETCH)]

    for place in range(len(positions)):
        if lacking[place]:
            anchors.append(
                int(max(served_by(place), key=lambda other: (lacking[served_by(other)].sum(), other)))
            )
            lacking[served_by(anchors[-1])] = False
    return anchors
