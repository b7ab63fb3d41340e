"""Poses in the map that others send, and what they say as priors."""

from dataclasses import dataclass

import numpy as np

from ..errors import HetprError
from ..geometry.region import Region
from ..geometry.trajectory import Trajectory, valid_rows
from ..geometry.transforms import inverse
from ..localization.estimate import Prior
from ..sources.bags.messages import decode_pose, deserialize
from ..support.kernels import Array

SIGMAS = 3.0  # within which a rough pose is taken to be right
LEAST_RADIUS = 10.0  # metres: a GNSS receiver among buildings is further off than it says
UNKNOWN_HEADING = 90.0  # degrees of doubt, from which a heading says nothing


@dataclass(frozen=True)
class MapPose:
    stamp_ns: int
    row: list[float]
    metres: float  # by which it says that it may be off; 0 if it does not say
    degrees: float

    def clicked(self, T_sensor_base: Array | None) -> Prior:
        """Return it as the base's x, y and yaw, which is what RViz's "2D Pose Estimate" gives."""
        pose = Trajectory([0], [self.row]).at(0)
        return Prior(
            pose if T_sensor_base is None else pose @ inverse(T_sensor_base),
            max(self.metres, Prior.metres),
            min(max(self.degrees, Prior.degrees), 180.0),
            planar=True,
        )

    def rough(self, T_sensor_base: Array | None) -> Prior | Region:
        """Return it as a pose if it states a heading's variance. navsat_transform's poses have no heading."""
        if 0 < self.degrees < UNKNOWN_HEADING and T_sensor_base is not None:
            return self.clicked(T_sensor_base)
        return Region(self.row[:2], max(self.metres, LEAST_RADIUS))


def read_pose(data: bytes, msgtype: str, map_frame: str) -> MapPose:
    stamp_ns, row, frames = decode_pose(data, msgtype)
    if frames.fixed != map_frame:
        raise HetprError(f"it is in the frame {frames.fixed!r}; give it in {map_frame}")
    variances = np.abs(getattr(deserialize(data, msgtype, False).pose, "covariance", np.zeros(36))[::7])
    if not (valid_rows(np.array(row)) and np.isfinite(variances[[0, 1, 5]]).all()):
        raise HetprError("it is not finite, or has no orientation; check its publisher")
    metres, radians = SIGMAS * np.sqrt([variances[:2].max(), variances[5]])
    return MapPose(stamp_ns, row, float(metres), float(np.degrees(radians)))
