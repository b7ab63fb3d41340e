"""What a new map's own surfaces say about it: which way is up, and how tight its spaces are."""

from itertools import chain

import numpy as np

from ..geometry.transforms import UP
from ..maps.map import Map
from ..scene.ground import follow_ground, heights_above
from ..scene.levelling import SAME_AXIS, Surfaces
from ..settings import Settings
from ..support.kernels import Array
from ..support.threads import in_order

SURVEYED_PLACES = 32
BEARINGS = 72
INDOOR_CLEARANCE = 4.0
INDOOR_SCALE = 0.5
HEAD_HEIGHT = 2.0
ROOF_GRID = np.arange(-5, 6)
# shares; a narrow LiDAR maps little of a ceiling
OPEN_SKY = 0.15
SOME_ROOF = 0.23
FULL_ROOF = 0.7


def find_up(lidar_map: Map, settings: Settings) -> Array:
    """Return the direction that most places' clouds vote for."""

    def votes(place: int) -> list[tuple[Array, float]]:
        rotation = lidar_map.poses[place, :3, :3]
        levels = Surfaces(lidar_map.cloud(place, settings)).levels(UP @ rotation)
        return [(rotation @ level.up, level.merit + 1e-9) for level in levels]

    ups, merits = zip(*chain.from_iterable(in_order(votes, _sample(lidar_map))), strict=True)
    agreement = (np.array(ups) @ np.transpose(ups) > SAME_AXIS) * merits
    up = agreement[agreement.sum(axis=1).argmax()] @ ups
    return up / np.linalg.norm(up)


def find_scale(lidar_map: Map, settings: Settings) -> float:
    """Return 1 for streets, and less where most places are under a roof, or closed in under part of one."""

    def room(place: int) -> tuple[float, float]:
        points = lidar_map.surroundings(place, lidar_map.view(place, settings)[1], 3 * INDOOR_CLEARANCE)
        heights = heights_above(follow_ground(points), points)
        x, y = points[(heights > 1.0) & (heights < 2.2), :2].T
        nearest = np.full(BEARINGS, 3 * INDOOR_CLEARANCE)
        np.minimum.at(
            nearest, np.floor(np.arctan2(y, x) / (2 * np.pi) * BEARINGS).astype(int), np.hypot(x, y)
        )
        overhead = np.histogram2d(*points[heights > HEAD_HEIGHT, :2].T, ROOF_GRID)[0]
        return np.percentile(nearest, 25), np.mean(overhead > 0)

    clearances, roofs = zip(*in_order(room, _sample(lidar_map)), strict=True)
    closed_in = np.median(clearances) < INDOOR_CLEARANCE
    if lidar_map.stamp_of(0) is None:  # with no path to follow, places are also among hedges and under trees
        closed_in &= np.percentile(roofs, 25) > OPEN_SKY
    needed = SOME_ROOF if closed_in else FULL_ROOF
    return INDOOR_SCALE if np.median(roofs) > needed else 1.0


def _sample(lidar_map: Map) -> list[int]:
    return sorted(set(np.linspace(0, len(lidar_map) - 1, SURVEYED_PLACES).astype(int).tolist()))
