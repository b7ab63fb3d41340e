"""One floor of a map as an occupancy grid, in the format of Nav2's map_server."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
import yaml

from ..errors import HetprError
from ..geometry.voxels import downsample
from ..maps.map import STRETCH, Map
from ..scene.ground import follow_ground, heights_above
from ..settings import GRID_CELL, GRID_HEIGHTS, Settings
from ..support.kernels import Array, kernel
from ..support.progress import progress
from ..support.threads import in_order
from .export import output

# Shades, as map_saver writes them.
OCCUPIED = 0
UNKNOWN = 205
FREE = 254
REACH = 30.0  # m from the route, within which cells are drawn
PLACE_STEP = 4.0  # m between the places that are drawn from
FLOOR_DEPTH = 0.3  # m below the ground, down to which a point is still floor
JOINED = 1.5  # voxels; two points that are nearer belong to one surface, and the cells between them too
ROBOT_RADIUS = 0.2  # m around the LiDAR's path that are free, since it passed there
BEARINGS = 1440
STOREY = 2.0  # m; routes that cross with more height between them are on different floors
STACKED_WITHIN = 3.0  # m, as seen from above, within which two routes cross
MOST_TILT = 15.0  # degrees between the map's z axis and the vertical
MOST_CELLS = 400_000_000


class _Seen(NamedTuple):
    """What one place adds, as x and y in the map's frame."""

    walls: Array  # pairs of points
    floor: Array
    sight: Array  # pairs of points


def export_grid(
    lidar_map: Map,
    path: str | Path,
    floor: float | None = None,
    cell: float = GRID_CELL,
    heights: tuple[float, float] = GRID_HEIGHTS,
) -> None:
    """Write a YAML file and its PGM image. What lies between `heights` above the ground is occupied.

    `floor` is the LiDAR's z on the floor that is wanted, if the map has several.
    """
    path = Path(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise HetprError(f"{path} is no name for a grid; end it in .yaml")
    if not 0 < cell < np.inf or not 0 < heights[0] < heights[1]:
        raise HetprError(
            "a grid needs cells above 0 m, and two heights above 0 m of which the lower comes first"
        )
    if (tilt := np.degrees(np.arccos(min(abs(lidar_map.up[2]), 1)))) > MOST_TILT:
        raise HetprError(
            f"the z axis of {lidar_map.path} is {tilt:.0f} degrees from the vertical, so a grid "
            f"cannot share its "
            "frame; build it from level poses, or with --odometry builtin"
        )
    shades, corner = _draw(lidar_map, _places_on(lidar_map, floor), cell, heights)
    with output(image_of(path)) as file:
        file.write(f"P5\n{shades.shape[1]} {shades.shape[0]}\n255\n".encode())
        file.write(shades[::-1].tobytes())
    description = {"image": image_of(path).name, "mode": "trinary", "resolution": float(cell)}
    description |= {
        "origin": [*corner.round(6).tolist(), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    with output(path, text=True) as file:
        yaml.safe_dump(description, file, default_flow_style=None, sort_keys=False, allow_unicode=True)


def image_of(path: Path) -> Path:
    return path.with_suffix(".pgm")


def _places_on(lidar_map: Map, floor: float | None) -> Array:
    positions, z = lidar_map.positions, lidar_map.positions[:, 2]
    if floor is not None:
        if not (on_it := np.abs(z - floor) < STOREY / 2 + 0.25).any():
            raise HetprError(f"no place lies near z = {floor:g}; give --floor one of {_levels(z)}")
        return np.flatnonzero(on_it)
    pairs = scipy.spatial.KDTree(positions[:, :2]).query_pairs(STACKED_WITHIN, output_type="ndarray")
    if len(stacked := pairs[np.abs(z[pairs[:, 0]] - z[pairs[:, 1]]) > STOREY]):
        raise HetprError(
            f"{lidar_map.path} has floors above each other; give --floor one of {_levels(z[stacked.ravel()])}"
        )
    return np.arange(len(z))


def _levels(z: Array) -> str:
    """Return the heights at which most places lie."""
    levels = []
    while len(z):
        rounded, counts = np.unique(z.round(1), return_counts=True)
        levels.append(rounded[counts.argmax()])
        z = z[np.abs(z - levels[-1]) > STOREY]
    return ", ".join(f"{level:.1f}" for level in sorted(levels))


def _draw(lidar_map: Map, places: Array, cell: float, heights: tuple[float, float]) -> tuple[Array, Array]:
    """Return the shades, with rows from the lowest y up, and the x and y of their corner."""
    positions = lidar_map.positions[places]
    corner = np.floor((positions[:, :2].min(axis=0) - REACH - 1) / cell) * cell
    columns, rows = np.ceil((positions[:, :2].max(axis=0) + REACH + 1 - corner) / cell)
    if columns * rows > MOST_CELLS:
        raise HetprError(
            f"the grid would have {columns * rows:,.0f} cells, and the limit is {MOST_CELLS:,}; raise --cell"
        )
    shades, sights = np.full((int(rows), int(columns)), UNKNOWN, np.uint8), []
    keys = np.column_stack([positions // PLACE_STEP, lidar_map.along[places] // STRETCH])
    chosen = places[np.sort(np.unique(keys, axis=0, return_index=True)[1])]
    for seen in in_order(
        lambda place: _seen_from(lidar_map, place, chosen, cell, heights),
        progress(chosen, "drawing the grid"),
    ):
        _paint(shades, (seen.floor - corner) / cell, 0.75 * lidar_map.voxel / cell, False)
        _trace(shades, (seen.walls - corner) / cell, OCCUPIED)
        sights.append((seen.sight - corner) / cell)
    if lidar_map.header["aggregate"]:  # the robot has been there, whatever its LiDAR could not see
        _paint(shades, (_driven(lidar_map, places, cell) - corner) / cell, ROBOT_RADIUS / cell, True)
    for sight in sights:  # only now are all the walls there to stop them
        _trace(shades, sight, FREE)
    (low, high), (left, right) = (
        np.flatnonzero(np.append((shades != UNKNOWN).any(axis=axis), False))[[0, -1]] for axis in (1, 0)
    )
    return shades[low : high + 1, left : right + 1], corner + cell * np.array([left, low])


def _driven(lidar_map: Map, places: Array, step: float) -> Array:
    """Return x and y at short steps along the route beside some places."""
    route = lidar_map.route
    route = route[np.isin(scipy.spatial.KDTree(lidar_map.positions).query(route)[1], places), :2]
    lengths = np.linalg.norm(np.diff(route, axis=0), axis=1)
    counts = np.where(lengths < PLACE_STEP, lengths // step, 0).astype(int) + 1
    rows = np.interp(np.arange(counts.sum() + 1), np.append(0, counts.cumsum()), np.arange(len(route)))
    return np.column_stack([np.interp(rows, np.arange(len(route)), axis) for axis in route.T])


def _seen_from(lidar_map: Map, place: int, others: Array, cell: float, heights: tuple[float, float]) -> _Seen:
    view, frame = lidar_map.view(place, Settings())
    points = lidar_map.surroundings(place, frame, REACH)
    ground = follow_ground(points)
    above = heights_above(ground, points)
    # The ground is followed best near by, so each point is judged from the nearest place of its stretch.
    others = others[np.abs(lidar_map.along[others] - lidar_map.along[place]) < STRETCH]
    spots = (lidar_map.positions[others] - frame[:3, 3]) @ frame[:3, :2]
    points, above = points[usable := (above > -FLOOR_DEPTH) & (above < heights[1])], above[usable]
    own = (
        np.hypot(points[:, 0], points[:, 1])
        < scipy.spatial.KDTree(spots).query(points[:, :2])[0] + 2 * lidar_map.voxel
    )
    walls = downsample(points[own & (above > heights[0])] * np.float32([1, 1, 0, 1]), cell / 2)
    joins = scipy.spatial.KDTree(walls[:, :2]).query_pairs(JOINED * lidar_map.voxel, output_type="ndarray")
    joins = np.concatenate([joins, np.repeat(np.arange(len(walls)), 2).reshape(-1, 2)])
    # In each direction, space was clear as far as the furthest return that a robot could reach.
    returns = view.points[
        np.abs(heights_above(ground, view.points) - heights[1] / 2) < heights[1] / 2 + FLOOR_DEPTH
    ]
    sectors, ranges = (
        (np.arctan2(returns[:, 1], returns[:, 0]) / (2 * np.pi) * BEARINGS).round().astype(int),
        np.zeros(BEARINGS),
    )
    np.maximum.at(ranges, sectors % BEARINGS, np.minimum(np.hypot(returns[:, 0], returns[:, 1]), REACH))
    ends = ranges * np.exp(2j * np.pi * np.arange(BEARINGS) / BEARINGS)
    sight = np.stack([np.zeros((BEARINGS, 2)), np.column_stack([ends.real, ends.imag])], axis=1)
    flat = walls[joins, :2], points[own & (above <= heights[0]), :2], sight
    return _Seen(*(xy @ frame[:2, :2].T + frame[:2, 3] for xy in flat))


@kernel
def _trace(shades: Array, lines: Array, shade: int) -> None:
    """Draw lines, given in cells. A free one ends at the first occupied cell."""
    for i in range(len(lines)):
        x, y = lines[i, 0, 0], lines[i, 0, 1]
        dx, dy = lines[i, 1, 0] - x, lines[i, 1, 1] - y
        steps, row, column = int(2 * max(abs(dx), abs(dy))) + 1, int(y), int(x)
        for step in range(steps + 1):
            row, before, column = int(y + dy * step / steps), column, int(x + dx * step / steps)
            if not (
                0 <= row < shades.shape[0]
                and min(column, before) >= 0
                and max(column, before) < shades.shape[1]
            ):
                break
            if shade == FREE and OCCUPIED in (
                shades[row, column],
                shades[row, before],
            ):  # also across a corner
                break
            shades[row, column] = shade


@kernel
def _paint(shades: Array, centres: Array, radius: float, over_walls: bool) -> None:
    """Mark the cells of a disc around each centre as free."""
    for i in range(len(centres)):
        x, y = centres[i, 0], centres[i, 1]
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, shades.shape[0])):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, shades.shape[1])):
                inside = (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2 <= max(radius * radius, 0.5)
                if inside and (over_walls or shades[row, column] == UNKNOWN):
                    shades[row, column] = FREE
