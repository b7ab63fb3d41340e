"""What the robot says about its own frames: its odometry, and where its LiDAR is mounted."""

import time
from dataclasses import dataclass

from ..geometry.trajectory import Frames, Trajectory
from ..motion.frame_tree import FrameTree, History
from ..motion.mounting import lidar_poses
from ..motion.odometer import fault_of
from ..node_options import BUILTIN, NO_ODOMETRY, Options
from ..scans.scan import TIME_FIELDS, Scan
from ..support.kernels import Array
from .backlog import PATIENCE

KEPT_POSES = 20_000  # of each link: 20 s at the highest rates
SWEEP_NS = 95_000_000  # how far past its stamp a scan with point times needs poses
OTHER_CLOCK_NS = 2 * 10**9  # odometry that is further behind a scan than this is not waited for
MARGIN_NS = 200_000_000  # of poses around a scan and the one before: the sweep of a slow LiDAR
LONGEST_STEP_NS = 10 * 10**9  # from one scan to the next, beyond which the localiser starts afresh anyway


@dataclass(frozen=True)
class FramesAtScan:
    odometry: Trajectory | None  # the LiDAR's poses, for the localiser
    T_odom_sensor: Array | None  # if that is known for certain
    odom_frame: str
    T_sensor_base: Array | None
    problem: str


class RobotFrames:
    def __init__(self, options: Options) -> None:
        self.tree = FrameTree(KEPT_POSES)
        self._options = options
        self._supplies = options.odometry not in (BUILTIN, NO_ODOMETRY)
        self._followed = self._supplies or options.publish_tf
        self._topic: History | None = None
        self._progress = (-1, 0.0)  # the odometry's newest stamp, and when that was first seen
        self._before_ns = -LONGEST_STEP_NS  # the stamp of the scan that was last asked about

    def add_pose(self, stamp_ns: int, row: list[float], frames: Frames) -> None:
        if self._topic is None or self._topic.frames != frames:
            self._topic = History(self._options.odometry, frames, kept=KEPT_POSES)
        self._topic.add(stamp_ns, row)

    def awaited(self, scan: Scan) -> bool:
        """Return whether the odometry is alive and only a little behind a scan."""
        if self._options.odometry_topic:
            newest_ns = self._topic.newest_ns if self._topic else None
        else:
            newest_ns = self.tree.newest_ns(self._in_tf(scan))
        if newest_ns is None or not self._followed:
            return False
        if newest_ns != self._progress[0]:
            self._progress = newest_ns, time.monotonic()
        behind_ns = scan.stamp_ns + SWEEP_NS * any(name in TIME_FIELDS for name in scan.fields) - newest_ns
        return 0 < behind_ns < OTHER_CLOCK_NS and time.monotonic() - self._progress[1] < PATIENCE

    def needs_tf(self, scan: Scan | None) -> bool:
        """Return whether the odometry, or the mounting of a scan, takes more than the static transforms."""
        if self._followed and not self._options.odometry_topic:
            return True
        wanted = [self._options.base_frame, self._topic.frames.moving if self._topic else ""]
        own = self._in_tf(scan).moving if scan else ""
        return bool(own) and any(
            frame and self.tree.newest_ns(Frames(frame, own)) is None for frame in wanted
        )

    def at(self, scan: Scan) -> FramesAtScan:
        options, stamp_ns = self._options, scan.stamp_ns
        first_ns = self._before_ns if 0 < stamp_ns - self._before_ns < LONGEST_STEP_NS else stamp_ns
        self._before_ns = stamp_ns
        T_sensor_base = self.tree.pose(Frames(self._in_tf(scan).moving, options.base_frame), stamp_ns)
        poses, doubt = self._poses(scan, first_ns) if self._followed else (None, "")
        if poses is None:
            return FramesAtScan(None, None, options.odom_frame, T_sensor_base, doubt)
        problem = fault_of(poses, first_ns, stamp_ns) or doubt
        # Poses that are in the map's frame already have no odom frame to correct.
        certain = not problem and poses.frames.fixed != options.map_frame
        return FramesAtScan(
            poses if self._supplies else None,
            poses.at(stamp_ns) if certain else None,
            poses.frames.fixed or options.odom_frame,
            T_sensor_base,
            problem,
        )

    def _poses(self, scan: Scan, first_ns: int) -> tuple[Trajectory | None, str]:
        """Return the LiDAR's poses in the robot's odometry, and why they are doubtful or absent."""
        options, frames = self._options, self._in_tf(scan)
        span = first_ns - MARGIN_NS, scan.stamp_ns + MARGIN_NS
        if options.odometry_topic and not self._topic:
            return None, f"there is no {options.odometry}; check the topic"
        source = self._topic.during(span) if self._topic else None
        found = lidar_poses(source, self.tree, frames, span, options.base_frame)
        if found.poses or not (options.odometry or options.publish_tf):
            return found.poses, found.doubt
        return None, f"there is no TF from {frames.fixed} to {frames.moving}; check the frames"

    def _in_tf(self, scan: Scan) -> Frames:
        return Frames(self._options.odom_frame, scan.frame_id.lstrip("/"))
