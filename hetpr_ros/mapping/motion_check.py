"""The self-check's first question: do consecutive scans agree under the given poses?

Every stretch is checked cheaply, by whether a scan's rays pass through what an earlier one saw. Where they do
most, or the path turns most, the scans are registered, and that motion is compared with the poses'.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, rigid, separation, transform
from ..geometry.voxels import strided
from ..maps.range_images import verdicts
from ..motion.scan_odometry import ScanOdometry
from ..scans.scan import Scan
from ..support.kernels import Array
from .causes import UNKNOWN_CAUSE, Motions, explain
from .findings import Findings, conflict, widest_seam
from .keyframes import Keyframes

STEP = (1.0, 10.0, 1.0)  # metres, degrees or seconds between the frames that are checked
KEPT_POINTS = 4000  # of each, for registration
CHECKED_STRIDE = 5  # every so-many-th of those is held against later rays
LAG = 4  # frames between two that are compared, so that an error has built up
RUN = 12  # frames that are registered in one go
KEPT_RUNS = 12
FIRST_RUNS = 2  # the others are registered only if these show something
MOST_RUNS = 5
TURN_WEIGHT = 0.1  # the conflict that makes a run as telling as a turn of one radian does
# Shares of the checked points that rays passed through.
AGREEING = 0.12  # traffic and foliage give up to this
CONFLICTING = 0.25
HOPELESS = 0.35  # as the median of a drive
SEEN_AGAIN = 0.1  # share of a run's points; with fewer, its scans may just not overlap under those poses
CLEARLY = 1.5  # times as many must be seen again, for the scans alone to be believed over those poses
LEAST_MISFIT = 0.2  # m by which the poses must misplace a typical point, for a cause to be sought
LONGEST_LEVER = 15.0  # m; the range of that point is taken to be no more


class _Frame(NamedTuple):
    stamp_ns: int
    pose: Array
    along: float
    points: Array  # in the sensor's frame
    image: Array
    conflict: float  # with the frame LAG before


@dataclass(frozen=True)
class _Run:
    frames: tuple[_Frame, ...]
    poses: Array  # as the scans give them
    before: float  # conflict under the given poses
    after: float  # and under these

    def motions(self, lever: float) -> Motions:
        stamps, first = (
            np.array([frame.stamp_ns for frame in self.frames]),
            np.arange((len(self.frames) + 1) // 2),
        )
        last = first + len(self.frames) // 2
        return Motions(
            stamps[first], stamps[last], np.linalg.solve(self.poses[first], self.poses[last]), lever
        )


class MotionCheck:
    def __init__(self, poses: Trajectory) -> None:
        self._poses, self._picker = poses, Keyframes(*STEP)
        self._start = f"consecutive scans do not agree under the poses of {poses.name}"
        self._recent: deque[_Frame] = deque(maxlen=RUN)
        self._runs: list[tuple[float, tuple[_Frame, ...]]] = []
        self._conflicts: list[tuple[float, float]] = []  # each with its metre of path

    def add(self, stamp_ns: int, pose: Array, along: float, points: Array, image: Array) -> None:
        """Take a frame, whose points are relative to its position and along the map's axes."""
        if not len(points) or not self._picker.due(stamp_ns, pose):
            return
        points = transform(rigid(pose[:3, :3].T), strided(points, KEPT_POINTS))
        frame = _Frame(stamp_ns, pose, along, points, image, 0.0)
        if self._recent:
            earlier = self._recent[-min(LAG, len(self._recent))]
            frame = frame._replace(
                conflict=conflict(*_verdicts(earlier, frame, inverse(pose) @ earlier.pose))
            )
            self._conflicts.append((along, frame.conflict))
        self._recent.append(frame)
        if len(self._recent) == RUN and len(self._conflicts) % LAG == 0:
            self._keep_run()

    def findings(self) -> Findings:
        if len(self._recent) <= LAG:
            return Findings()
        self._keep_run()
        along, conflicts = np.transpose(self._conflicts)
        usual = float(np.median(conflicts))
        # One bad frame spoils two comparisons, and a break in the poses LAG in a row.
        lasting = np.flatnonzero(np.convolve(conflicts > CONFLICTING, np.ones(LAG - 1), "valid") == LAG - 1)
        weak = [[float(along[max(i - 1, 0)]), float(along[i + LAG - 2])] for i in lasting]
        fault = self._fault(usual)
        if not fault and usual > HOPELESS:
            fault = f"{self._start}: rays pass through {usual:.0%} of what was just seen; {UNKNOWN_CAUSE}"
        return Findings({"conflict": round(usual, 3)}, weak, fault)

    def _keep_run(self) -> None:
        frames = tuple(self._recent)
        turn = np.radians(separation(frames[0].pose, frames[-1].pose)[1])
        self._runs.append(
            (float(np.mean([frame.conflict for frame in frames[LAG:]]) + TURN_WEIGHT * turn), frames)
        )
        self._runs = sorted(self._runs, key=lambda run: -run[0])[:KEPT_RUNS]

    def _fault(self, usual: float) -> str:
        chosen: list[tuple[_Frame, ...]] = []
        for _, frames in self._runs:
            taken = {frame.stamp_ns for other in chosen for frame in other}
            if sum(frame.stamp_ns in taken for frame in frames) <= LAG:
                chosen.append(frames)
        typical = float(
            np.median([np.median(np.linalg.norm(run[0].points[:, :3], axis=1)) for run in chosen])
        )
        lever = min(typical, LONGEST_LEVER)
        runs = [self._registered(frames) for frames in chosen[:FIRST_RUNS]]
        if all(run.motions(lever).misfits(self._poses).mean() < LEAST_MISFIT for run in runs):
            return ""
        runs += [self._registered(frames) for frames in chosen[FIRST_RUNS:MOST_RUNS]]
        if not (runs := [run for run in runs if run.after < max(AGREEING, run.before / 2)]):
            return ""
        motions = Motions.joined([run.motions(lever) for run in runs])
        misfit = motions.misfits(self._poses).mean()
        if misfit > LEAST_MISFIT and (cause := explain(motions, self._poses)):
            return f"{self._start}, by {misfit:.1f} m: {cause}"
        mended = [run for run in runs if run.before > CONFLICTING and run.after < run.before / 2]
        if usual > AGREEING and len(mended) > len(runs) / 2:
            return f"{self._start}, by {misfit:.1f} m; {UNKNOWN_CAUSE}"
        for run in mended:
            if (metres := np.median(run.motions(lever).misfits(self._poses))) > widest_seam(typical):
                worst = max(run.frames, key=lambda frame: frame.conflict)
                return (
                    f"{self._start}: they slip by {metres:.1f} m just before "
                    f"{worst.stamp_ns / 1e9:.1f} s, {worst.along:.0f} m "
                    "into the drive; give poses from a SLAM system that kept its track, or drifting "
                    "ones with --odometry"
                )
        return ""

    def _registered(self, frames: tuple[_Frame, ...]) -> _Run:
        """Register a run from the given poses, and from none as well if its scans hardly agree then."""
        before, runs = _agreement(frames, np.array([frame.pose for frame in frames]))[0], []
        for odometry in (self._poses, None):
            follower = ScanOdometry()
            for frame in frames:
                follower.add(Scan.from_array(frame.points, frame.stamp_ns), odometry)
            poses = (follower.trajectory() or self._poses).at([frame.stamp_ns for frame in frames])
            after, seen = _agreement(frames, poses)
            runs.append(
                (seen * (1 - after) * (CLEARLY if odometry else 1), _Run(frames, poses, before, after))
            )
            if after < AGREEING and seen > SEEN_AGAIN:
                break
        return max(runs, key=lambda pair: pair[0])[1]


def _verdicts(earlier: _Frame, later: _Frame, T_later_earlier: Array) -> Array:
    return verdicts(later.image, T_later_earlier, earlier.points[::CHECKED_STRIDE].copy())


def _agreement(frames: tuple[_Frame, ...], poses: Array) -> tuple[float, float]:
    """Return a run's mean conflict under some poses, and the share of its points that were seen again."""
    counts = [
        _verdicts(frames[i], frames[i + LAG], inverse(poses[i + LAG]) @ poses[i])
        for i in range(len(frames) - LAG)
    ]
    checked = sum(len(frame.points) for frame in frames[:-LAG]) / CHECKED_STRIDE
    return float(np.mean([conflict(*pair) for pair in counts])), sum(seen for _, seen in counts) / checked
