"""The scans since the stream last broke, and whether a new one follows on from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, transform
from ..geometry.voxels import pick
from ..scans.aggregation import moved_points
from ..scans.scan import Scan
from ..scene.rays import hits_along
from ..scene.surfels import Surfels, surfels_of
from ..support.kernels import Array
from ..verification.local_maps import REACH

RAW_POINTS = 9000  # of a scan, which are decoded for tracking
FINEST = 0.15  # m between the points that are kept
TOO_CLOSE = 0.6  # m; a sensor that sees nothing further away is covered
LEAST_POINTS = 15
RAISED = 0.4  # m above the floor
TILT = 0.03  # m more for each metre of range, as the floor is not quite level
COMPARED = 3  # earlier frames, of which a new one must follow on from any; some may be parts of a sweep
COMPARED_POINTS = 300
LEAST_COMPARED = 25
OPEN_GROUND = 500  # points
USUAL_CONTINUITY = 0.6  # until the earlier frames show theirs
LEAST_CONTINUITY = 0.5  # that is taken for usual, as unrelated sparse scans come close to less
VOXEL = 0.27  # m, at a typical range of
NEAR_RANGE = 5.0  # m, growing with the square root of that
SECTORS = 72
STILL = np.zeros((1, 3))


@dataclass
class Frame:
    """A scan, thinned and deskewed, and its place along the path."""

    scan: Scan
    poses: Trajectory | None  # that deskew it
    points: Array
    pose: Array  # T_path_sensor; the path is the odometry, corrected by tracking
    travelled: float
    floor: Array | None  # the plane of the ground in the sensor's frame: its normal and the sensor's height
    _continuities: dict[int, float | None] = field(default_factory=dict, init=False)

    @cached_property
    def blind(self) -> bool:
        return np.count_nonzero(self.ranges > TOO_CLOSE) < LEAST_POINTS

    @cached_property
    def ranges(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self.points[:, :3], self.points[:, :3]))

    @cached_property
    def raised(self) -> Array:
        """Which points stand clear of the floor."""
        if self.floor is None:
            return np.ones(len(self.points), bool)
        return self.points[:, :3] @ self.floor[:3] + self.floor[3] > RAISED + TILT * self.ranges

    @cached_property
    def lever(self) -> float:
        """The range of a typical point of the structure."""
        ranges = self.ranges[self.raised] if self.raised.sum() >= LEAST_POINTS else self.ranges
        return max(float(np.median(ranges[:: len(ranges) // 200 + 1])), 1.0) if len(ranges) else 1.0

    def continuity(self, earlier: "Frame") -> float | None:
        """Return the share of structure that two scans agree on, of what both look towards."""
        if (key := earlier.scan.stamp_ns) not in self._continuities:
            step = inverse(earlier.pose) @ self.pose
            seen = np.concatenate([earlier.sees(self, step), self.sees(earlier, inverse(step))])
            self._continuities[key] = float(seen.mean()) if len(seen) >= LEAST_COMPARED else None
        return self._continuities[key]

    def shares_open_ground(self, earlier: "Frame") -> bool:
        """Return whether two scans with no structure to compare look at the same ground, and so agree."""
        step = inverse(earlier.pose) @ self.pose
        shared = earlier._view[2][_sector(transform(step, self.points[~self.raised]))]
        return bool(shared.sum() >= OPEN_GROUND and shared.mean() > 0.5)

    def sees(self, other: "Frame", T_own_other: Array) -> Array:
        """Return which of another scan's raised points this one has too, of those in its field of view."""
        surfels, corner, sectors = self._view
        points = other.points[other.raised]
        points = transform(T_own_other, points[:: len(points) // COMPARED_POINTS + 1])
        pose = np.eye(4)
        pose[:3, 3] = -corner
        return hits_along(surfels, points[sectors[_sector(points)]], pose, STILL)[0]

    @cached_property
    def _view(self) -> tuple[Surfels, Array, Array]:
        sectors = np.bincount(_sector(self.points), minlength=SECTORS) > 1
        return *surfels_of(self.points, VOXEL * np.sqrt(max(self.lever / NEAR_RANGE, 0.5))), sectors


def follows_on(frame: Frame, earlier: Sequence[Frame], share: float) -> bool | None:
    """Return whether a frame agrees with some earlier one by a share of the usual; None if it cannot show."""
    verdict, usual = None, None
    for other in reversed(earlier):
        if (continuity := frame.continuity(other)) is None:
            if verdict is None and frame.shares_open_ground(other):
                return True
            continue
        if usual is None:
            known = [later.continuity(first) for first, later in pairwise(earlier)]
            usual = max(min(filter(None, known), default=USUAL_CONTINUITY), LEAST_CONTINUITY)
        if continuity >= share * usual:
            return True
        verdict = False
    return verdict


def tracked_points(scan: Scan, poses: Trajectory | None, deskew: bool, max_range: float) -> Array:
    """Return a few thousand of a scan's points, as they would be seen at its stamp."""
    scan = scan.thinned(RAW_POINTS)
    points = moved_points(scan, poses, inverse(poses.at(scan.stamp_ns)), deskew) if poses else scan.points()
    return points[pick(points, FINEST, len(points), min(max_range, REACH))]


def _sector(points: Array) -> Array:
    return np.floor(np.arctan2(points[:, 1], points[:, 0]) * (SECTORS / (2 * np.pi))).astype(int) % SECTORS
