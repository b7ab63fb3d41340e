"""Where a map's tiles lie, at what scale, and what they hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import scipy

from ...geometry.transforms import inverse, planar
from ...scene import ground
from ...scene.levelling import View
from ...settings import Settings
from ...support.kernels import Array
from ...support.progress import progress
from ...support.threads import in_order
from ..base import MapLike
from .fields import COARSE_STEP, FINE_CELL, NEUTRAL, REACH, score_fields
from .lanes import halved
from .sweep import TILES

# Lengths are a street's; they shrink with a tile's scale.
COARSE_CELL = COARSE_STEP * FINE_CELL
SIDESTEP = 7.5  # m from a place within which a tile is centred
RADIUS = np.sqrt(2) * SIDESTEP / COARSE_CELL  # of a tile's origins, in coarse cells
HALF = int(REACH / COARSE_CELL + RADIUS) + 6  # coarse cells; room for the query's reach, and for refining
ASIDE = 28  # coarse cells from the path within which open ground gets tiles; the field ends not far beyond
FIELD_REACH = 20.0  # m within which one field serves a map that has places all over its ground, and no path
LEAST_GROUND = 6  # coarse cells of open ground that are worth a tile
OWN_STRETCH = 30.0  # m of path within which one tile may serve several places
SAME_LEVEL = 1.5  # m of height
SLOPE = 0.15  # by which the height of one level may change with distance
CLOSE_VIEW = 25.0  # m; where most of what is in view is nearer, halving the reach loses little
CLOSE_SCALE = 0.5
NEIGHBOURS = 5  # surveyed places; one long view among them, as down a corridor, does not count
GROUND_CELLS = int(1.5 * SIDESTEP / ground.CELL) + 2  # kept on each side of a tile's centre


@dataclass(frozen=True)
class Tile:
    """A disc of origins for the query. One beside the path borrows the fine field of one on it."""

    place: int  # whose stretch of the drive is drawn
    scale: float
    frame: Array  # T_map_level of the field's centre
    field: int
    shift: tuple[int, int]  # coarse cells from the field's centre to the tile's
    ground: Array  # its height around the tile's centre
    coarse: Array


def build_tiles(lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
    """Yield the index. A block holds tiles of one scale, all on the path or all beside it."""

    @cache
    def survey(place: int) -> tuple[Array, float]:
        view, frame = lidar_map.view(place, Settings())
        return frame, _depth_of_view(view)

    surveyed = _centres(lidar_map, np.ones(len(lidar_map.positions)))
    depths = np.array([depth for _, depth in in_order(survey, progress(surveyed, "surveying places"))])
    ranks = range(1, min(NEIGHBOURS, len(surveyed)) + 1)
    around = depths[scipy.spatial.KDTree(lidar_map.positions[surveyed]).query(lidar_map.positions, ranks)[1]]
    scales = np.where(np.minimum(around[:, 0], np.median(around, axis=1)) < CLOSE_VIEW, CLOSE_SCALE, 1.0)
    places = surveyed if scales.min() == 1 else _centres(lidar_map, scales)
    frames = lidar_map.poses[places]  # without a path, places stand upright on the ground already
    if has_path(lidar_map):
        frames = np.array([frame for frame, _ in in_order(survey, places)])

    def draw(field: int) -> tuple[Tile, Array, Array, Array]:
        place, scale = places[field], float(scales[places[field]])
        points = lidar_map.surroundings(place, frames[field], 1.1 * HALF * COARSE_CELL * scale)
        surface = ground.follow_ground(points)
        heights = ground.heights_above(surface, points)
        fine, coarse, clear = score_fields(points, heights, scale, HALF * COARSE_STEP)
        if not has_path(lidar_map):  # a place may stand where no ground was seen, as the frame's origin does
            spots = (
                (lidar_map.positions - frames[field, :3, 3]) @ frames[field, :3, :2] / (COARSE_CELL * scale)
            )
            for row, column in np.rint(spots[np.hypot(*spots.T) < ASIDE]).astype(int) + HALF:
                clear[row - 1 : row + 2, column - 1 : column + 2] = True
        tile = Tile(place, scale, frames[field], field, (0, 0), _ground_around(surface, 0, 0), coarse)
        return tile, fine, surface, np.argwhere(clear) - HALF

    cover = _Cover(frames[:, :3, 3], scales[places])
    blocks: dict[tuple[float, bool], list[Tile]] = defaultdict(list)
    for drawn, fine, surface, clear in in_order(draw, progress(range(len(places)), "drawing tiles")):
        yield "fine", fine[::2] | fine[1::2] << 4
        for tile in (drawn, *cover.tiles_beside(drawn, surface, clear)):
            blocks[key := (tile.scale, any(tile.shift))].append(tile)
            if len(blocks[key]) == TILES:
                yield from _block(blocks.pop(key))
    for tiles in blocks.values():
        yield from _block(tiles)


def has_path(lidar_map: MapLike) -> bool:
    return lidar_map.stamp_of(0) is not None


def _block(tiles: list[Tile]) -> Iterator[tuple[str, Array]]:
    spare = TILES - len(tiles)
    fields = [tile.coarse for tile in tiles] + [np.zeros_like(tiles[0].coarse)] * spare
    yield "coarse", halved(np.stack(fields, axis=-1))
    tiles = tiles + [replace(tiles[0], place=-1)] * spare
    yield "layout", np.array([(tile.place, tile.field, *tile.shift) for tile in tiles])
    for name in ("scale", "frame", "ground"):
        yield name, np.array([getattr(tile, name) for tile in tiles])


class _Cover:
    """The ground that tiles have been laid over so far."""

    def __init__(self, centres: Array, scales: Array) -> None:
        self._on_path = len(centres)
        self._discs = np.column_stack([centres, RADIUS * COARSE_CELL * scales])

    def tiles_beside(self, tile: Tile, surface: Array, cells: Array) -> Iterator[Tile]:
        """Yield tiles over the open cells of a field that no tile covers, and no other field is nearer to."""
        cell, cells = COARSE_CELL * tile.scale, cells[np.hypot(*cells.T) <= ASIDE]
        spots = np.column_stack([cells * cell, np.zeros(len(cells))])
        spots[:, 2] = ground.SENSOR_HEIGHT - ground.heights_above(surface, spots.astype(np.float32))
        near = np.flatnonzero(
            np.abs(self._discs[:, :3] - tile.frame[:3, 3]).max(axis=1) < 2 * ASIDE * COARSE_CELL
        )
        T_level_map = inverse(tile.frame)
        offsets = spots[:, None] - (self._discs[near, :3] @ T_level_map[:3, :3].T + T_level_map[:3, 3])
        apart = np.hypot(offsets[..., 0], offsets[..., 1])
        apart[np.abs(offsets[..., 2]) > SAME_LEVEL + SLOPE * apart] = np.inf
        nearer = (near < self._on_path) & (apart < np.hypot(*spots[:, :2].T)[:, None] - cell)
        own = ~((apart < self._discs[near, 3]) | nearer).any(axis=1)
        cells, spots = cells[own], spots[own]
        within = scipy.spatial.distance.cdist(cells, cells) <= RADIUS
        lacking = np.ones(len(cells), bool)
        while (gains := np.count_nonzero(within & lacking, axis=1)).max(initial=0) >= LEAST_GROUND:
            lacking &= ~within[best := gains.argmax()]
            centre = (tile.frame @ planar(0, *spots[best]))[:3, 3]
            self._discs = np.vstack([self._discs, [*centre, RADIUS * cell]])
            coarse = scipy.ndimage.shift(tile.coarse, [0, *-cells[best]], order=0, cval=NEUTRAL)
            around = _ground_around(surface, *spots[best, :2])
            yield replace(tile, shift=tuple(cells[best].tolist()), ground=around, coarse=coarse)


def _ground_around(surface: Array, x: float, y: float) -> Array:
    row, column = (ground.HALF + round(metres / ground.CELL) - GROUND_CELLS for metres in (x, y))
    return surface[row:, column:][: 2 * GROUND_CELLS + 1, : 2 * GROUND_CELLS + 1].copy()


def _depth_of_view(view: View) -> float:
    """Return the distance within which four fifths of the cells with structure lie."""
    cells = np.unique(np.rint(view.points[view.heights > 0.5, :2] / FINE_CELL) @ [1, 1j])
    return FINE_CELL * float(np.percentile(np.abs(cells), 80)) if len(cells) else np.inf


def _centres(lidar_map: MapLike, scales: Array) -> list[int]:
    """Choose the places to centre tiles on, so that each place has one nearby, on its level and stretch."""
    positions, along, centres = lidar_map.positions, lidar_map.along, []
    lacking, tree = np.ones(len(positions), bool), scipy.spatial.KDTree(positions)
    reach = SIDESTEP if has_path(lidar_map) else FIELD_REACH

    def served_by(place: int) -> Array:
        near = np.array(tree.query_ball_point(positions[place], reach * scales[place]))
        same_level = np.abs((positions[near] - positions[place]) @ lidar_map.up) < SAME_LEVEL
        same_stretch = np.abs(along[near] - along[place]) <= OWN_STRETCH
        return near[same_level & same_stretch & (scales[near] == scales[place])]

    for place in range(len(positions)):
        if lacking[place]:
            centres.append(int(max(served_by(place), key=lambda at: (lacking[served_by(at)].sum(), at))))
            lacking[served_by(centres[-1])] = False
    return centres
