"""The rays of a query that are registered and judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.transforms import transform
from ..geometry.voxels import pick, voxel_count
from ..scans.aggregation import Submap
from ..scene.ground import SENSOR_HEIGHT, heights_above
from ..scene.levelling import View
from ..scene.rays import FLAT
from ..scene.surfels import normals_at, surfels_of
from ..support.kernels import Array
from .local_maps import REACH, VOXEL

FINEST = 0.25  # m between rays' ends
RAISED = 0.3  # m above the ground
RAISED_POINTS = 1200
GROUND_POINTS = 250
FEW_RAYS = 300
LEAST_POINTS = 30  # above the ground
PATCH = 2.0  # m; returns closer together than this tend to change together, and are one piece of evidence
ELSEWHERE = (0.7, 2.0)  # m: a tenth of the typical range, within these
SKYLINE_POINTS = 200
SKYLINE_COLUMN = 1.0  # m
SKYLINE_REACH = 25.0  # m; further out, the gaps between beams hide where a wall ends
BELOW_TOP_BEAM = np.sin(np.radians(6))


@dataclass(frozen=True)
class Sample:
    """Returns spread evenly over the surfaces, in the sensor's frame."""

    points: Array  # x, y, z and the number of their frame, the anchor scan's being 0
    origins: Array
    heights: Array  # above the ground
    normals: Array  # of the surfaces that they end on; zeros where those are not flat
    height: float  # of the sensor
    patches: int  # how many independent pieces of evidence there are
    skyline: Array  # without a floor in view: the returns with nothing above them

    @classmethod
    def of(cls, submap: Submap, view: View) -> "Sample | None":
        """Return None if next to nothing stands on the ground."""
        rays = submap.points * np.float32([1, 1, 1, 0]) if submap.rays is None else submap.rays
        rays = rays[pick(rays, FINEST, len(rays), REACH)]
        level = transform(view.T_level_sensor, rays)
        heights = heights_above(view.ground, level)
        above, below = np.flatnonzero(heights > RAISED), np.flatnonzero(heights <= RAISED)
        if len(above) < LEAST_POINTS:
            return None
        rows = np.append(
            above[pick(rays[above], FINEST, RAISED_POINTS)], below[pick(rays[below], FINEST, GROUND_POINTS)]
        )
        origins = np.zeros((1, 4), np.float32) if submap.origins is None else submap.origins
        skyline = rays[:0] if view.floored else rays[_skyline(level - view.T_level_sensor[:, 3])]
        height, patches = view.T_level_sensor[2, 3] + SENSOR_HEIGHT, voxel_count(rays[above], PATCH)
        points = rays[rows]
        origins = origins[points[:, 3].astype(int)]
        return cls(points, origins, heights[rows], _normals(points), float(height), patches, skyline)

    @cached_property
    def few(self) -> "Sample":
        """Enough of the rays to tell a good pose from a poor one."""
        rows = slice(None, None, max(round(len(self.points) / FEW_RAYS), 1))
        arrays = {
            name: getattr(self, name)[rows].copy() for name in ("points", "origins", "heights", "normals")
        }
        return replace(self, **arrays)

    @cached_property
    def lever(self) -> float:
        """The range of a typical return."""
        return max(float(np.median(np.linalg.norm(self.points[:, :3], axis=1))), 1.0)

    @property
    def elsewhere(self) -> float:
        """The distance at which a pose is another answer."""
        return min(max(self.lever / 10, ELSEWHERE[0]), ELSEWHERE[1])


def _normals(points: Array) -> Array:
    surfels, corner = surfels_of(points * np.float32([1, 1, 1, 0]), VOXEL)
    return normals_at(surfels, points[:, :3] - corner, FLAT)


def _skyline(points: Array) -> Array:
    """Return the rows of the topmost point of each column, where beams that went higher met nothing."""
    ranges = np.linalg.norm(points[:, :3], axis=1)
    downward = np.argsort(-points[:, 2])
    tops = downward[pick((points[downward] * [1, 1, 0, 0]).astype(np.float32), SKYLINE_COLUMN, len(points))]
    rises = points[:, 2] / ranges
    tops = tops[(rises[tops] < rises.max() - BELOW_TOP_BEAM) & (ranges[tops] < SKYLINE_REACH)]
    return tops[:: len(tops) // SKYLINE_POINTS + 1]
