"""The motion of a live window: from the odometry that the robot supplies, or else from its scans."""

import time
from dataclasses import dataclass

from ..geometry.trajectory import Frames, Trajectory, refuse_world_frame
from ..motion.frame_tree import FrameTree, History
from ..motion.scan_odometry import ScanOdometry
from ..node_options import BUILTIN, NO_ODOMETRY, Options
from ..scans.scan import TIME_FIELDS, Scan
from .feed import PATIENCE, Job

KEPT_POSES = 20_000
KEPT_SCANS = 1100
SWEEP_NS = 95_000_000  # how far past its stamp a scan with point times needs poses
MARGIN_NS = 2 * 10**9  # of poses on each side of a window


@dataclass(frozen=True)
class Motion:
    poses: Trajectory | None  # by which the window is merged
    reference: Trajectory | None  # the LiDAR in the robot's own odom frame, if that is known for certain
    state: str
    problem: str = ""


class Odometer:
    """Callbacks add poses and transforms; the worker asks for each window's motion."""

    def __init__(self, options: Options) -> None:
        self.tree = FrameTree(KEPT_POSES)
        self._options = options
        self._follows_robot = options.publish_tf or options.odometry not in (BUILTIN, NO_ODOMETRY)
        self._topic: History | None = None
        self._progress = (0, -PATIENCE)  # the odometry's newest stamp, and when that was first seen
        self._builtin, self._breaks = ScanOdometry(KEPT_SCANS), 0

    def add_pose(self, stamp_ns: int, row: list[float], frames: Frames) -> None:
        history = self._topic
        if history is None or history.frames != frames:
            history = History(self._options.odometry, frames, kept=KEPT_POSES)
        history.add(stamp_ns, row)
        self._topic = history

    def awaited(self, scan: Scan) -> bool:
        """Return whether the odometry is alive and only a little behind a scan."""
        if self._options.odometry_topic:
            newest_ns = self._topic.newest_ns if self._topic else None
        else:
            newest_ns = self.tree.newest_ns(self._in_tf(scan))
        if newest_ns is None or not self._follows_robot:
            return False
        if newest_ns != self._progress[0]:
            self._progress = newest_ns, time.monotonic()
        behind_ns = scan.stamp_ns + SWEEP_NS * any(name in TIME_FIELDS for name in scan.fields) - newest_ns
        return 0 < behind_ns < MARGIN_NS and time.monotonic() - self._progress[1] < PATIENCE

    def needs_tf(self, scan: Scan | None) -> bool:
        """Return whether a scan needs more than the static transforms."""
        return (self._follows_robot and not self._options.odometry_topic) or self._lacks(scan)

    def motion(self, job: Job) -> Motion:
        options = self._options
        refuse_world_frame(self._in_tf(job.window[-1]).moving, options.map_frame, options.odom_frame)
        supplied, certain, problem = self._supplied(job.window) if self._follows_robot else (None, False, "")
        # Poses that are in the map's frame already have no odom frame to correct.
        reference = supplied if supplied and certain and supplied.frames.fixed != options.map_frame else None
        if options.odometry == NO_ODOMETRY:
            return Motion(None, reference, NO_ODOMETRY)
        if supplied and options.odometry != BUILTIN:
            return Motion(supplied, reference, supplied.name, problem)
        if job.breaks != self._breaks:
            self._builtin, self._breaks = ScanOdometry(KEPT_SCANS), job.breaks
        for scan in job.recent:
            self._builtin.add(scan)
        own = self._builtin.trajectory(job.window[0].stamp_ns - MARGIN_NS)
        problem = "" if options.odometry == BUILTIN else problem
        return Motion(own if _covers(own, job.window) else None, reference, BUILTIN, problem)

    def _supplied(self, window: tuple[Scan, ...]) -> tuple[Trajectory | None, bool, str]:
        """Return the robot's odometry, whether it is certainly the LiDAR's, and what is wrong with it."""
        options, frames = self._options, self._in_tf(window[-1])
        first_ns, last_ns, doubt = window[0].stamp_ns, window[-1].stamp_ns, None
        span = first_ns - MARGIN_NS, last_ns + MARGIN_NS
        if options.odometry_topic:
            name, newest_ns = options.odometry, self._topic.newest_ns if self._topic else None
            poses = self._topic.during(span) if self._topic else None
            doubt = poses.frames.doubt(frames.moving, name) if poses else None
            if poses and doubt and (mounted := self.tree.mounted(poses, frames.moving)):
                poses, doubt = mounted, None
        else:
            name, newest_ns = f"TF from {frames.fixed} to {frames.moving}", self.tree.newest_ns(frames)
            poses = self.tree.poses(frames, span)
        if poses and _covers(poses, window):
            if poses.jumps(first_ns, last_ns):
                return None, False, f"{name} leaps, as after a reset"
            return poses, not doubt, doubt or ""
        if newest_ns is None:
            absent = f"there is no {name}; check the topic or the frames"
            return None, False, absent if options.odometry else ""
        if last_ns - newest_ns > SWEEP_NS:
            return None, False, f"{name} lags the scans, or has stopped; check its node and its clock"
        return None, False, f"{name} has no poses at the scans' stamps; check its clock"

    def _lacks(self, scan: Scan | None) -> bool:
        wanted = [self._options.base_frame, self._topic.frames.moving if self._topic else ""]
        own = self._in_tf(scan).moving if scan else ""
        return bool(own) and any(
            frame and self.tree.newest_ns(Frames(frame, own)) is None for frame in wanted
        )

    def _in_tf(self, scan: Scan) -> Frames:
        return Frames(self._options.odom_frame, scan.frame_id.lstrip("/"))


def _covers(poses: Trajectory | None, window: tuple[Scan, ...]) -> bool:
    return bool(poses and poses.covering([scan.stamp_ns for scan in window]).all())
