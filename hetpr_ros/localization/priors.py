"""Rough knowledge of where the sensor was, carried along the path."""

from dataclasses import dataclass

import numpy as np

from ..geometry.region import Region
from ..geometry.transforms import inverse, rigid, separation
from ..maps.map import Map
from ..support.kernels import Array
from ..verification.measure import Start
from .estimate import Prior

LASTS = 30.0  # m of path, after which a prior is forgotten
DRIFT = 0.05  # share of the path since, by which its bounds widen


@dataclass(frozen=True)
class Clue:
    """A prior, and where along the path it was given."""

    prior: Prior | Region
    T_path_sensor: Array
    travelled: float

    def region(self, metres_since: float) -> Region:
        """Return where the sensor can be, having gone so far in a straight line."""
        if isinstance(prior := self.prior, Region):
            return Region(prior.position, prior.radius + metres_since)
        return Region(prior.pose[: 2 if prior.planar else 3, 3].tolist(), prior.metres + metres_since)

    def admits(self, pose: Array, T_path_sensor: Array) -> bool:
        """Return whether a pose of the sensor now leads back to one that the prior allows."""
        back = inverse(T_path_sensor) @ self.T_path_sensor
        then, region = pose @ back, self.region(DRIFT * float(np.linalg.norm(back[:3, 3])))
        if isinstance(prior := self.prior, Prior):
            turn = np.angle(complex(*then[:2, 0]) * complex(*prior.pose[:2, 0]).conjugate(), deg=True)
            if (abs(turn) if prior.yaw_only else separation(then, prior.pose)[1]) > prior.degrees:
                return False
        return bool(region.contains(then[:3, 3]))

    def starts(self, lidar_map: Map, T_path_sensor: Array) -> list[Start]:
        """Return the prior's own pose by now, if it gives one."""
        if isinstance(self.prior, Region):
            return []
        pose = self.prior.pose @ inverse(self.T_path_sensor) @ T_path_sensor
        if not self.prior.planar:
            return [Start(pose, lidar_map.nearest_place(pose[:3, 3]))]
        place = int(np.linalg.norm(lidar_map.positions[:, :2] - pose[:2, 3], axis=1).argmin())
        return [Start(rigid(pose[:3, :3], [*pose[:2, 3], lidar_map.positions[place, 2]]), place)]
