"""The built-in odometry: each scan is registered to the surfaces that the last few dozen saw.

Given the robot's own odometry, it refines that instead, and follows it where the scans leave the pose free.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import change_between, inverse, move, nearest_rigid, planar, rigid, separation
from ..geometry.voxels import downsample, thin
from ..scans.aggregation import deskew, moved_points
from ..scans.scan import Scan
from ..scene.alignment import changed
from ..support.kernels import Array
from ..support.progress import progress
from .matching import Fit, Target

NAME = "the built-in odometry"
RAW_POINTS = 16_000  # of a scan, which are read
SOURCE_POINTS = 1500  # of those, which are registered
ROUGH_STRIDE = 4  # every so-many-th of them finds the pose roughly
LEAST_POINTS = 50
REACH = 100.0  # m
FINEST_VOXEL = 0.15  # m
VOXEL_PER_RANGE = 0.035  # the voxels follow the size of the scene, from a corridor to a motorway
KEYFRAMES = 24
FIRST_KEYFRAMES = 3  # taken even at a standstill, as one scan of a Livox is sparse
KEYFRAME_STEP = 3.0  # voxels
KEYFRAME_DEGREES = 8.0
SLACKS = (3.0, 8.0)  # voxels; the least and the most by which a predicted pose is taken to be off
# Where the velocity is unknown or has changed, registration also starts from these turns and steps in metres.
GUESSES = [planar(np.radians(degrees)) for degrees in (0, 14, -14, 28, -28, 45, -45)]
GUESSES += [changed(np.eye(4), np.array([0, 0, 0, 0, pitch, 0])) for pitch in (0.17, -0.17)]
GUESSES += [planar(0, x, y) for x, y in ((3, 0), (1.5, 0), (-1.5, 0), (0, 1.5), (0, -1.5))]
USUAL_SUPPORT = 0.7  # share of the recent scans' support, below which the guesses are tried
BETTER = 1.1  # how many times the support a guess needs to replace the prediction
LEAP_COST = 0.3  # share of a fit's support that is discounted for each metre from the predicted position
OVERRULING = (
    0.4,
    0.75,
)  # shares of a scan that match: below one by the robot's odometry, above the other without
LEAST_MATCHED = 0.3  # share of a scan that must lie on the surfaces, or the track is lost
ODOMETRY_NOISE = (
    0.05,
    0.01,
)  # m and rad in a metre; generous, so that surfaces overrule it
ODOMETRY_DRIFT = (0.03, 0.002)  # m and rad for each metre that is driven on it alone
ACCELERATION = (0.5, 0.1)  # m and rad per second squared, which may go unseen without it
LEAP = planar(0, 1000)  # marks a lost track, so that no frames are merged across it
LONGEST_GAP_NS = 2 * 10**9  # the velocity is not carried across a longer one


class Step(NamedTuple):
    stamp_ns: int
    pose: Array
    doubt: Array  # metres and radians that this step may be off, because the scans left them free
    support: float = np.nan  # as its fit has it


class ScanOdometry:
    """Follows a stream of scans. Poses are estimated at mid-sweep, where a wrong velocity harms least."""

    def __init__(self, kept: int | None = None) -> None:
        self.lost_ns: int | None = None  # when the track was first lost
        self.steps: deque[Step] = deque(maxlen=kept)
        self._keyframes: deque[tuple[Array, Array]] = deque(maxlen=KEYFRAMES)
        self._newest_ns: int | None = None
        self._target: Target | None = None
        self._velocity: Array | None = None  # translation and rotation vector, per second
        self._spacing = FINEST_VOXEL  # of the registered points
        # Running means: the points' range, the scans' support, and the metres by which predictions missed.
        self._range, self._support, self._miss = 0.0, 0.0, 1.0
        self._blind = np.zeros(2)  # seconds for which position and orientation have been free

    def trajectory(self, since_ns: float = -np.inf) -> Trajectory | None:
        if not (recent := [step for step in self.steps if step.stamp_ns >= since_ns]):
            return None
        stamps, poses, *_ = zip(*recent, strict=True)
        return Trajectory.from_matrices(stamps, poses, NAME)

    def add(self, scan: Scan, odometry: Trajectory | None = None) -> None:
        """Follow one more scan. `odometry` holds the LiDAR's poses, which may drift."""
        if self._newest_ns is not None and scan.stamp_ns <= self._newest_ns:
            return
        self._newest_ns, scan = scan.stamp_ns, scan.thinned(RAW_POINTS)
        points, seconds = scan.timed_points()
        middle = 0.0 if seconds is None else (seconds.min() + seconds.max()) / 2
        stamp_ns = scan.stamp_ns + round(middle * 1e9)
        offsets = None if seconds is None or odometry else seconds - middle
        if odometry and seconds is not None:
            points = moved_points(scan, odometry, inverse(odometry.at(stamp_ns)), True)
        cloud = self._sample(self._straightened(points, offsets))
        if len(cloud) < LEAST_POINTS or (self.steps and stamp_ns <= self.steps[-1].stamp_ns):
            return
        if self.steps:
            started = self._velocity is None
            self.steps.append(self._follow(cloud, stamp_ns, odometry))
            if started and offsets is not None:  # what came before could not be deskewed
                self._keyframes.clear()
        else:
            self.steps.append(Step(stamp_ns, odometry.at(stamp_ns) if odometry else np.eye(4), np.zeros(2)))
        pose = self.steps[-1].pose
        if (
            len(self._keyframes) < FIRST_KEYFRAMES
            or np.greater(
                separation(self._keyframes[-1][0], pose), (KEYFRAME_STEP * self._voxel, KEYFRAME_DEGREES)
            ).any()
        ):
            self._add_keyframe(pose, self._straightened(points, offsets))

    @property
    def _voxel(self) -> float:
        return max(VOXEL_PER_RANGE * self._range, FINEST_VOXEL)

    def _follow(self, cloud: Array, stamp_ns: int, odometry: Trajectory | None) -> Step:
        last_ns, last, *_ = self.steps[-1]
        if stamp_ns - last_ns > LONGEST_GAP_NS:
            self._velocity = None
        seconds = (stamp_ns - last_ns) / 1e9
        coasted = last @ self._advance(seconds)
        predicted = last @ inverse(odometry.at(last_ns)) @ odometry.at(stamp_ns) if odometry else coasted
        metres = separation(last, predicted)[0]
        noise = np.repeat(ODOMETRY_NOISE, 3) * np.sqrt(max(metres, 0.05)) if odometry else None
        fit = self._register(cloud, predicted, noise, [coasted, last, rigid(last[:3, :3], coasted[:3, 3])])
        if fit.matched < LEAST_MATCHED and not odometry:
            self.lost_ns = self.lost_ns or self._newest_ns
            self._keyframes.clear()
            self._velocity, self._support = None, 0.0
            return Step(stamp_ns, LEAP @ last, np.full(2, np.inf))
        pose, free = fit.coasting()
        if self._velocity is None and not odometry:  # there is no prediction to fall back on
            pose = fit.pose
        self._blind = np.where(free, self._blind + seconds, self._blind / 2)
        doubt = (
            np.multiply(ODOMETRY_DRIFT, metres * free)
            if odometry
            else free * self._blind * seconds * ACCELERATION
        )
        self._support += (fit.support - self._support) * (0.5 if self._support else 1)
        missed = change_between(predicted, pose) * np.repeat([1, self._range], 3)
        self._miss = float(np.sqrt(0.8 * self._miss**2 + 0.2 * missed @ missed))
        self._velocity = change_between(np.eye(4), inverse(last) @ pose) / seconds
        return Step(stamp_ns, nearest_rigid(pose), doubt, fit.support)

    def _register(self, cloud: Array, predicted: Array, noise: Array | None, others: list[Array]) -> Fit:
        """Register from the predicted pose, and from guesses and `others` if the scan fits badly there.

        The first of those is where the sensor would be at its last velocity.
        """
        assert self._target
        target, voxel, few = self._target, self._voxel, cloud[::ROUGH_STRIDE].copy()
        steady = self._velocity is not None and noise is None

        def merit(fit: Fit) -> float:
            return fit.support / (1 + steady * LEAP_COST * separation(fit.pose, predicted)[0])

        def refined(rough: Array) -> Fit:
            starts = [rough]
            if steady and separation(rough, predicted)[0] > voxel:  # coarse surfaces may have let it slide
                starts.append(rigid(rough[:3, :3], predicted[:3, 3]))
            return max((target.settled_fit(cloud, start, voxel) for start in starts), key=merit)

        if noise is None:
            slack = np.clip(3 * self._miss, *np.multiply(SLACKS, voxel))
            fit = refined(target.coarse.settled_fit(few, predicted, slack).pose)._replace(start=predicted)
        else:
            fit = target.fit(cloud, predicted, 2 * voxel, noise)
        if (
            fit.matched > OVERRULING[0]
            if noise is not None
            else steady and fit.support >= USUAL_SUPPORT * self._support
        ):
            return fit
        starts = [predicted @ guess for guess in GUESSES] + others
        roughs = [target.coarse.settled_fit(few, start, SLACKS[1] * voxel).pose for start in starts]
        rival = refined(max((target.fit(few, rough, voxel) for rough in roughs), key=merit).pose)
        if noise is not None and (
            rival.matched < OVERRULING[1] or rival.support < USUAL_SUPPORT * self._support
        ):
            return fit
        if merit(rival) <= BETTER * merit(fit):
            return fit
        return rival._replace(start=predicted if noise is None else others[0])

    def _advance(self, seconds: float) -> Array:
        return np.eye(4) if self._velocity is None else changed(np.eye(4), self._velocity * seconds)

    def _straightened(self, points: Array, offsets: Array | None) -> Array:
        if offsets is not None:
            points, knots = points.copy(), np.array([offsets.min(), offsets.max()])
            deskew(points, offsets, knots, np.array([self._advance(knot) for knot in knots]))
        return points

    def _sample(self, points: Array) -> Array:
        """Return the points to register, and note the size of the scene."""
        cloud, self._spacing = thin(points, max(0.9 * self._spacing, FINEST_VOXEL), SOURCE_POINTS, REACH)
        if len(cloud) >= LEAST_POINTS:
            typical = float(np.median(np.linalg.norm(cloud[::ROUGH_STRIDE, :3], axis=1)))
            self._range += (typical - self._range) * (0.3 if self._range else 1)
        return cloud

    def _add_keyframe(self, pose: Array, points: Array) -> None:
        points = downsample(points, self._voxel, REACH)
        points[:, 3] = 1
        self._keyframes.append((pose, points))
        frame, surfaces, row = (
            rigid(np.eye(3), pose[:3, 3]),
            np.concatenate([p for _, p in self._keyframes]),
            0,
        )
        for at, part in self._keyframes:
            move(rigid(at[:3, :3], at[:3, 3] - pose[:3, 3]), surfaces[row : (row := row + len(part))])
        self._target = Target(surfaces, frame, self._voxel)


def follow_scans(
    scans: Iterable[Scan], odometry: Trajectory | None = None, unbroken: bool = False
) -> list[Step]:
    """Return the steps of a recording's LiDAR, from its first scan or in the frame of `odometry`."""
    follower = ScanOdometry()
    for scan in scans:
        follower.add(scan, odometry)
        if unbroken and follower.lost_ns is not None:
            raise HetprError(
                f"{NAME} loses its track at {follower.lost_ns / 1e9:.2f} s; give the robot's own with "
                "--odometry, or the poses of a SLAM system with --poses"
            )
    if not follower.steps:
        raise HetprError("the scans hold too few points to follow their motion; check the topic")
    return list(follower.steps)


def scan_odometry(scans: Iterable[Scan], unbroken: bool = False) -> Trajectory:
    """Return the path of a recording's LiDAR, from its first scan. It drifts."""
    stamps, poses, *_ = zip(*follow_scans(progress(scans, "odometry"), None, unbroken), strict=True)
    return Trajectory.from_matrices(stamps, poses, NAME)
