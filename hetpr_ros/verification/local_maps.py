"""The surfels around each part of a map, made when they are first asked for."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.transforms import inverse, rigid, upright
from ..maps.map import Map
from ..scene.surfels import Surfels, surfels_of
from ..support.kernels import Array

REACH = 70.0  # m from the sensor within which returns are used
PATH_STEP = 30.0  # m of path whose places share a local map
GRID_STEP = 40.0  # m; and the side of the cubes within which they do
VOXEL = 0.3  # m, unless the map's own are larger
KEPT_POINTS = 2_500_000  # in all the local maps that are kept, which take about 40 bytes each
BLOCKS_A_POINT = 10  # empty blocks that take as much


@dataclass(frozen=True)
class LocalMap:
    surfels: Surfels
    T_map_local: Array  # z is up
    T_local_map: Array

    @cached_property
    def middle(self) -> Array:
        """x and y of the middle of all its surfaces."""
        return np.array([(axis.min() + axis.max()) / 2 for axis in self.surfels.points.T[:2]], float)

    @property
    def size(self) -> int:
        return len(self.surfels.points) + self.surfels.blocks.size // BLOCKS_A_POINT


class LocalMaps:
    def __init__(self, lidar_map: Map) -> None:
        self.map = lidar_map
        keys = np.column_stack(
            [lidar_map.along / PATH_STEP, (lidar_map.positions - lidar_map.positions[0]) / GRID_STEP + 0.5]
        )
        self._groups = np.unique(np.floor(keys), axis=0, return_inverse=True)[1].ravel()
        self._voxel = max(VOXEL, 1.5 * lidar_map.header["settings"]["voxel"])
        self._kept: dict[int, LocalMap] = {}  # the least recently used first
        self._lock = threading.Lock()

    def around(self, place: int) -> LocalMap:
        """Return the surfaces that a place's own stretch of the drive saw."""
        group = int(self._groups[place])
        local = self._kept.get(group) or self._make(group)
        with self._lock:
            known = self._kept.pop(group, None)
            while not known and sum(kept.size for kept in self._kept.values()) > KEPT_POINTS:
                del self._kept[next(iter(self._kept))]
            self._kept[group] = local
        return local

    def _make(self, group: int) -> LocalMap:
        places = np.flatnonzero(self._groups == group)
        positions = self.map.positions[places]
        frame = rigid(upright(self.map.up).T, positions.mean(axis=0))
        reach = REACH + np.linalg.norm(positions - frame[:3, 3], axis=1).max() + PATH_STEP / 2
        surfels, corner = surfels_of(
            self.map.surroundings(places[len(places) // 2], frame, reach), self._voxel
        )
        frame = frame @ rigid(np.eye(3), corner)
        return LocalMap(surfels, frame, inverse(frame))
