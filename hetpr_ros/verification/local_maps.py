"""The surfels around each part of a map, made when they are first asked for."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..geometry.transforms import inverse, rigid, upright
from ..maps.map import Map
from ..scene.surfels import Surfels, surfels_of
from ..support.kernels import Array

REACH = 70.0  # m from the sensor within which returns are used
PATH_STEP = 20.0  # m of path whose places share a local map
GRID_STEP = 40.0  # m; and the side of the cubes within which they do
VOXEL = 0.3  # m, unless the map's own are larger
KEPT = 8


@dataclass(frozen=True)
class LocalMap:
    surfels: Surfels
    T_map_local: Array  # z is up
    T_local_map: Array


class LocalMaps:
    def __init__(self, lidar_map: Map) -> None:
        self.map = lidar_map
        keys = np.column_stack(
            [lidar_map.along / PATH_STEP, (lidar_map.positions - lidar_map.positions[0]) / GRID_STEP + 0.5]
        )
        self._groups = np.unique(np.floor(keys), axis=0, return_inverse=True)[1].ravel()
        self._voxel = max(VOXEL, 1.5 * lidar_map.header["settings"]["voxel"])
        self._of_group = lru_cache(KEPT)(self._make)

    def around(self, place: int) -> LocalMap:
        """Return the surfaces that a place's own stretch of the drive saw."""
        return self._of_group(int(self._groups[place]))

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
