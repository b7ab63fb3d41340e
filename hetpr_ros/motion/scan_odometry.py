"""The built-in odometry: each scan is registered to the last few with small_gicp."""

from collections import deque
from collections.abc import Iterable

import numpy as np
import scipy

from ..errors import HetprError
from ..geometry.registration import Prepared, Registration, register
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, nearest_rigid, planar, rigid, separation, transform
from ..geometry.voxels import downsample, thin
from ..scans.aggregation import deskew
from ..scans.scan import Scan
from ..support.kernels import Array
from ..support.progress import progress

NAME = "the built-in odometry"
RAW_POINTS = 16_000
SOURCE_POINTS = 1500
LEAST_POINTS = 50
FINEST_VOXEL = 0.1
REACH = 100.0
# Lengths from here on are in voxels, whose size follows the scene.
MATCH_DISTANCES = (2.0, 0.7)
TARGET_VOXEL = 0.7
KEYFRAMES = 4
KEYFRAME_STEP = 2.5
KEYFRAME_DEGREES = 6.0
# Where the velocity is unknown or has changed, registration also starts from these turns and steps in metres.
GUESSES = [planar(0), planar(0.25), planar(-0.25), planar(0, 3.0)]
GUESSES += [planar(0, x, y) for x, y in ((1.5, 0), (-1.5, 0), (0, 1.5), (0, -1.5))]
# shares of the previous scan's fit
USUAL_FIT = 0.8
LOST_FIT = 0.45
PINNED = 1.0  # information per point; a slide along a wall has 0.5, and one into it 500
LEAP = planar(0, 1000)  # marks a lost track, so that no frames are merged across it
LONGEST_GAP_NS = 2 * 10**9  # the velocity is not carried across a longer one


class ScanOdometry:
    """Follows a stream of scans. Poses are estimated at mid-sweep, where a wrong velocity harms least."""

    def __init__(self, kept: int | None = None) -> None:
        self.lost_ns: int | None = None  # when the track was first lost
        self._poses: deque[tuple[int, Array]] = deque(maxlen=kept)
        self._keyframes: deque[tuple[Array, Array]] = deque(maxlen=KEYFRAMES)
        self._newest_ns: int | None = None
        self._target: Prepared | None = None
        self._velocity: Array | None = None  # rotation vector and translation, per second
        self._voxel, self._fit = FINEST_VOXEL, 0.0

    def trajectory(self, since_ns: float = -np.inf) -> Trajectory | None:
        if not (recent := [entry for entry in self._poses if entry[0] >= since_ns]):
            return None
        stamps, poses = zip(*recent, strict=True)
        return Trajectory.from_matrices(stamps, poses, NAME)

    def add(self, scan: Scan) -> None:
        if self._newest_ns is not None and scan.stamp_ns <= self._newest_ns:
            return
        self._newest_ns = scan.stamp_ns
        points, seconds = scan.thinned(RAW_POINTS).timed_points()
        middle = 0.0 if seconds is None else (seconds.min() + seconds.max()) / 2
        stamp_ns = scan.stamp_ns + round(middle * 1e9)
        last_ns, last = self._poses[-1] if self._poses else (stamp_ns - 1, np.eye(4))
        if stamp_ns <= last_ns:
            return
        if stamp_ns - last_ns > LONGEST_GAP_NS:
            self._velocity = None
        elapsed, offsets = (stamp_ns - last_ns) / 1e9, None if seconds is None else seconds - middle
        cloud = self._sample(points, offsets)
        if len(cloud) < LEAST_POINTS:
            return
        pose = self._register(Prepared(cloud), last @ self._advance(elapsed)) if self._target else None
        if pose is None:
            if self._target:
                self.lost_ns = self.lost_ns or scan.stamp_ns
            self._keyframes.clear()
            pose, self._velocity, self._fit = (LEAP @ last if self._target else last), None, 0.0
        else:
            step, started = inverse(last) @ pose, self._velocity is None
            self._velocity = (
                np.append(scipy.spatial.transform.Rotation.from_matrix(step[:3, :3]).as_rotvec(), step[:3, 3])
                / elapsed
            )
            if started and offsets is not None:  # what came before could not be deskewed
                self._keyframes.clear()
        self._poses.append((stamp_ns, pose))
        metres, degrees = separation(self._keyframes[-1][0], pose) if self._keyframes else (np.inf, 0)
        if metres > KEYFRAME_STEP * self._voxel or degrees > KEYFRAME_DEGREES:
            self._add_keyframe(pose, self._straightened(points, offsets))

    def _advance(self, seconds: float) -> Array:
        twist = np.zeros(6) if self._velocity is None else self._velocity * seconds
        return rigid(scipy.spatial.transform.Rotation.from_rotvec(twist[:3]).as_matrix(), twist[3:])

    def _straightened(self, points: Array, offsets: Array | None) -> Array:
        if offsets is not None:
            points, knots = points.copy(), np.array([offsets.min(), offsets.max()])
            deskew(points, offsets, knots, np.array([self._advance(knot) for knot in knots]))
        return points

    def _sample(self, points: Array, offsets: Array | None) -> Array:
        voxel = max(0.9 * self._voxel, FINEST_VOXEL)
        cloud, self._voxel = thin(self._straightened(points, offsets), voxel, SOURCE_POINTS, REACH)
        return cloud

    def _register(self, source: Prepared, predicted: Array) -> Array | None:
        """Return the scan's pose, or None if it fits nowhere near the predicted one."""
        assert self._target
        T_odom_target, distances = self._keyframes[-1][0], [d * self._voxel for d in MATCH_DISTANCES]
        start, tried = inverse(T_odom_target) @ predicted, []
        for guess in GUESSES:
            tried.append(register(source, self._target, distances, start @ guess))
            if self._velocity is not None and tried[0].matched > USUAL_FIT * self._fit:
                break
        best = max(tried, key=lambda result: result.matched)
        if not best.matched > LOST_FIT * self._fit:
            return None
        self._fit = best.matched
        pose = best.pose
        if self._velocity is not None:
            pose = _coasting(best, start, source.cloud.size())
        return nearest_rigid(T_odom_target @ pose)

    def _add_keyframe(self, pose: Array, points: Array) -> None:
        voxel = TARGET_VOXEL * self._voxel
        self._keyframes.append((pose, downsample(points, voxel, REACH)))
        parts = [transform(inverse(pose) @ at, part) for at, part in self._keyframes]
        self._target = Prepared(downsample(np.concatenate(parts), voxel))


def _coasting(found: Registration, predicted: Array, points: int) -> Array:
    """Return a registered pose, moved to the predicted one along directions that no surface pins."""
    eigenvalues, axes = np.linalg.eigh(found.information[3:, 3:] / points)
    free = axes[:, eigenvalues < PINNED]
    return found.pose @ rigid(np.eye(3), free @ free.T @ (inverse(found.pose) @ predicted)[:3, 3])


def scan_odometry(scans: Iterable[Scan], unbroken: bool = False) -> Trajectory:
    """Return the path of a recording's LiDAR, from its first scan. It drifts."""
    odometry = ScanOdometry()
    for scan in progress(scans, "odometry"):
        odometry.add(scan)
        if unbroken and odometry.lost_ns is not None:
            raise HetprError(
                f"{NAME} loses its track at {odometry.lost_ns / 1e9:.2f} s; give the poses of a SLAM system"
            )
    if not (trajectory := odometry.trajectory()):
        raise HetprError("the scans hold too few points to follow their motion; check the topic")
    return trajectory
