"""How the LiDAR moved by the scans' own account, which settles what a source of poses leaves open."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import separation
from ..motion.scan_odometry import ScanOdometry
from ..scans.scan import Scan
from ..support.kernels import Array
from ..support.progress import progress

STRETCHES = 8  # of the recording, spread evenly, along which the scans are followed
STRETCH_SCANS = 60
STEP_METRES = 15.0  # a step ends once it is this long, has turned by STEP_DEGREES, or its stretch ends
STEP_DEGREES = 30.0
LEAST_METRES = 0.5  # a step shorter than this and LEAST_DEGREES shows nothing
LEAST_DEGREES = 5.0
LEVER = 10.0  # metres by which a radian counts: the distance of a usual surface
TELLING = 0.05  # metres by which two readings of a step must differ for the scans to tell them apart
ABOVE_NOISE = 3.0  # and how many times the usual error of a step
LEAST_STEPS = 3
MAJORITY = 0.75


class Steps:
    """Motions between pairs of scans, from the built-in odometry."""

    def __init__(self, scans: Iterable[Scan], count: int) -> None:
        every, stamps = max(count // STRETCHES, STRETCH_SCANS), []
        stretches: list[ScanOdometry] = []
        for number, scan in enumerate(progress(scans, "checking the poses", count)):
            stamps.append(scan.stamp_ns)
            if not number % every:
                stretches.append(ScanOdometry())
            if number % every < STRETCH_SCANS:
                stretches[-1].add(scan)
        self.stamps_ns = np.array(stamps, np.int64)  # of every scan
        paths = filter(None, (stretch.trajectory() for stretch in stretches))
        steps = [step for path in paths for step in _steps(path)]
        self._ends = np.array([ends for ends, _ in steps], np.int64).reshape(-1, 2)
        self._seen = np.array([motion for _, motion in steps]).reshape(-1, 4, 4)

    @property
    def longest(self) -> float:
        """By how many metres the largest step moves a usual surface."""
        return float(_apart(np.eye(4), self._seen).max(initial=0))

    def compared(self, poses: Trajectory) -> tuple[Array, Array]:
        """Return the steps that some poses cover, as the scans show them and as the poses do."""
        known = self._known(poses)
        enough = known & (known.sum() >= LEAST_STEPS)
        return self._seen[enough], self._claimed(poses, enough)

    def misfit(self, poses: Trajectory) -> float:
        """Return how far some poses are from the scans on average, in metres."""
        seen, claimed = self.compared(poses)
        return float(_apart(seen, claimed).mean()) if len(seen) else np.inf

    def prefer(self, poses: Trajectory, others: Trajectory) -> bool:
        """Return whether the scans clearly side with some poses, where others differ from them."""
        known = self._known(poses) & self._known(others)
        first, second, seen = self._claimed(poses, known), self._claimed(others, known), self._seen[known]
        if not len(seen):
            return False
        errors = _apart(seen, first), _apart(seen, second)
        telling = max(TELLING, ABOVE_NOISE * float(np.median(np.minimum(*errors))))
        votes = (2 * errors[0] < errors[1])[_apart(first, second) > telling]
        return bool(len(votes) >= LEAST_STEPS and votes.mean() >= MAJORITY)

    def _known(self, poses: Trajectory) -> Array:
        return poses.covering(self._ends).all(axis=1)

    def _claimed(self, poses: Trajectory, chosen: Array) -> Array:
        at = poses.at(self._ends[chosen])
        return np.linalg.inv(at[:, 0]) @ at[:, 1]


def angles(motions: Array) -> Array:
    """Return by how many radians each of some motions turns."""
    return np.arccos(((np.trace(motions[:, :3, :3], axis1=1, axis2=2) - 1) / 2).clip(-1, 1))


def _apart(first: Array, second: Array) -> Array:
    rest = np.linalg.inv(first) @ second
    return np.hypot(np.linalg.norm(rest[:, :3, 3], axis=1), LEVER * angles(rest))


def _steps(path: Trajectory) -> Iterator[tuple[list[int], Array]]:
    stamps, poses = path.stamps_ns.tolist(), path.at(path.stamps_ns)
    for first in range(len(poses) - 1):
        for last in range(first + 1, len(poses)):
            metres, degrees = separation(poses[first], poses[last])
            if metres > STEP_METRES or degrees > STEP_DEGREES:
                break
        if (metres > LEAST_METRES or degrees > LEAST_DEGREES) and not path.jumps(stamps[first], stamps[last]):
            yield [stamps[first], stamps[last]], np.linalg.inv(poses[first]) @ poses[last]
