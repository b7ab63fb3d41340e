"""The one choice between odometries, live and offline: the robot's own where it can be used, or else ours."""

from collections import deque
from dataclasses import dataclass

from ..geometry.trajectory import END_SLACK_NS, Trajectory
from ..geometry.transforms import inverse
from ..scans.scan import Scan
from ..support.kernels import Array
from .scan_odometry import NAME, ScanOdometry

RECENT_FRAMES = 3  # that the built-in odometry starts from when it takes over
KEPT_POSES = 8  # of the built-in odometry


@dataclass(frozen=True)
class Motion:
    """How the sensor moved up to a scan, and during it."""

    poses: Trajectory | None  # they cover the scan
    step: Array | None  # this scan's pose in the frame of the one before, if that is known
    supplied: bool  # whether the poses are the robot's own
    problem: str = ""  # why the robot's own were not used
    leap: Array | None = None  # their step, if it seemed too abrupt to be true; the scans may yet bear it out

    @property
    def source(self) -> str:
        return self.poses.name if self.poses else NAME


class Odometer:
    """Follows one unbroken stream of scans."""

    def __init__(self) -> None:
        self._recent: deque[Scan] = deque(maxlen=RECENT_FRAMES)
        self._builtin: ScanOdometry | None = None

    def restart(self) -> None:
        """Drop all before the last scan. After a carry, the old ground would still fit, and mislead."""
        self._recent, self._builtin = deque(list(self._recent)[-1:], RECENT_FRAMES), None

    def advance(self, scan: Scan, supplied: Trajectory | None) -> Motion:
        """Return a scan's motion. `supplied` are the LiDAR's poses in the robot's odometry."""
        before = self._recent[-1].stamp_ns if self._recent else None
        self._recent.append(scan)
        stamps = scan.stamp_ns if before is None else before, scan.stamp_ns
        problem = fault_of(supplied, *stamps) if supplied else ""
        leap = None
        if supplied and problem and before is not None and supplied.covering(list(stamps)).all():
            leap = inverse(supplied.at(before)) @ supplied.at(scan.stamp_ns)
        if supplied and not problem:
            self._builtin, poses = None, supplied
        else:
            self._builtin = self._builtin or ScanOdometry(KEPT_POSES)
            for frame in self._recent:
                self._builtin.add(frame)
            if not (own := self._builtin.trajectory()) or fault_of(own, *stamps):
                return Motion(None, None, False, problem, leap)
            poses = own
        step = None if before is None else inverse(poses.at(before)) @ poses.at(scan.stamp_ns)
        return Motion(poses, step, poses is supplied, problem, leap)


def fault_of(poses: Trajectory, first_ns: int, last_ns: int) -> str:
    """Return why some poses cannot tell the motion between two stamps, or nothing if they can."""
    if poses.covering([first_ns, last_ns]).all():
        return (
            f"{poses.name} leaps, as after a reset" if poses.jumps(first_ns, last_ns - END_SLACK_NS) else ""
        )
    if last_ns > poses.stamps_ns[-1]:
        return f"{poses.name} lags the scans, or has stopped; check its node and its clock"
    return f"{poses.name} has no poses at the scans' stamps; check its clock"
