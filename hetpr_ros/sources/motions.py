"""The poses of a recording's LiDAR, from wherever the user says they are."""

import logging
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Frames, Trajectory, refuse_world_frame
from ..motion.body import without_body
from ..motion.mounting import lidar_poses, poses_of
from ..motion.odometer import Odometer
from ..motion.scan_odometry import LEAP, NAME, scan_odometry
from ..node_options import BUILTIN, FROM_TF, NO_ODOMETRY
from ..scans.scan import Scan
from ..scans.windows import UNCOVERED_SHARE
from ..settings import Settings
from ..support.progress import progress
from .pose_checks import check_motion, on_the_scans_clock, other_clock
from .poses.pose_frames import FILE_FRAMES
from .scans import Clock, Scans
from .steps import Steps

log = logging.getLogger(__name__)

DRIFTS = (
    "the poses come from the built-in odometry, which drifts and closes no loop; "
    "for more than a small site, give those of a SLAM system"
)
FURTHEST_MEDIAN = 300.0  # metres; no LiDAR has half of its returns further away
LOOKED_INTO = 10  # scans at the start, for one that is not empty


class Motions:
    """Each source is a topic, a file, `tf`, `tf:FRAME` or `builtin`."""

    def __init__(self, scans: Scans, settings: Settings | None = None) -> None:
        """The built-in odometry leaves out what `settings` say is the robot's own body."""
        self._scans, self._settings, self._frame = scans, settings or Settings(), scans.frame_id
        refuse_world_frame(self._frame)
        _check_unit(scans)

    def poses(self, source: str | None, fixed: str = "map") -> Trajectory:
        """Return the LiDAR's poses. By default they are the recording's own, or else built in.

        A bare `tf` gives them in the frame `fixed`.
        """
        if source is None and self._scans.lacks_poses:
            source = FROM_TF if self.in_tf(fixed) else BUILTIN
        if source == BUILTIN:
            log.warning(DRIFTS)
            return scan_odometry(self._surroundings(), unbroken=True)
        kind, _, frame = (source or "").lstrip("/").partition(":")
        if kind != FROM_TF:
            return self._of_the_lidar(*self._scans.recorded_poses(source))
        poses, clock = self._from_tf(frame or fixed)
        if not poses:
            raise HetprError(
                f"the recording's TF does not move the clouds' frame, {self._frame}, in {frame or fixed}; "
                "record /tf and /tf_static, or name the fixed frame as in tf:odom"
            )
        return self._timed(poses, clock)

    def odometry(self, source: str | None) -> Trajectory | None:
        """Return what merges the frames: the source if one is named, or else TF, or else the scans."""
        if source == NO_ODOMETRY:
            return None
        if source:
            return scan_odometry(self._surroundings()) if source == BUILTIN else self.poses(source, "odom")
        found = self.in_tf("odom")
        found = self._filled(found) if found else scan_odometry(self._surroundings())
        log.info("no --odometry: using %s", found.name)
        return found

    def in_tf(self, fixed: str) -> Trajectory | None:
        """Return the LiDAR's path in a frame of TF, if it has one that can be used without being named."""
        found, clock = self._from_tf(fixed)
        if found and (self._offset_ns(found, clock) or self._scans.clock.rough):
            log.warning("%s is on another clock than the scans, so %s stands in", found.name, NAME)
            return None
        return found

    def spanned_by(self, poses: Trajectory) -> bool:
        """Return whether some poses cover nearly all of the recording."""
        return bool(
            poses.covering(np.linspace(*self._scans.span_ns).astype(np.int64)).mean() > 1 - UNCOVERED_SHARE
        )

    @cached_property
    def steps(self) -> Steps:
        """The LiDAR's motion along a few stretches, by the scans' own account."""
        return Steps(self._surroundings(), len(self._scans))

    def _surroundings(self) -> Iterator[Scan]:
        return (without_body(scan, self._settings) for scan in self._scans)

    def _from_tf(self, fixed: str) -> tuple[Trajectory | None, Clock]:
        tree, clock = self._scans.tf(frames := Frames(fixed, self._frame))
        return lidar_poses(None, tree, frames).poses, clock

    def _of_the_lidar(self, recorded: Trajectory, clock: Clock) -> Trajectory:
        hints, frame = self._scans.hints, self._frame
        settled = recorded.frames.moving or (hints.pose_frame in FILE_FRAMES and not recorded.frames.fixed)
        if said := not settled and hints.use("pose_frame"):
            recorded = poses_of(frame if said == "lidar" else said, recorded)
        base = recorded.frames.moving or (self._scans.base_frame if recorded.frames.fixed else frame)
        found = lidar_poses(recorded, self._scans.tf(Frames(base, frame))[0], Frames("", frame), base=base)
        if found.rival:  # all of TF may show whose they are
            tree, _ = self._scans.tf(Frames(recorded.frames.fixed, frame))
            found = lidar_poses(recorded, tree, Frames("", frame), base=base)
        if said and said != "lidar" and (found.doubt or not frame):
            raise HetprError(
                f"no TF of the recording links {said} to the LiDAR; give `--pose-frame` a frame of its TF, "
                "or lidar, or for a file camera or mulran"
            )
        assert found.poses
        poses = self._timed(found.poses, clock)
        if found.rival and not self.steps.prefer(poses, rival := self._timed(found.rival, clock)):
            if not self.steps.prefer(rival, poses):
                raise HetprError(f"{found.doubt}; give `--pose-frame {base}` or `--pose-frame lidar`")
            log.info("the scans show that %s gives the poses of %s", poses.name, base)
            poses = rival
        elif found.doubt and not found.rival:
            log.warning("%s", found.doubt)
        check_motion(poses, lambda: self.steps)
        return poses

    def _timed(self, poses: Trajectory, clock: Clock) -> Trajectory:
        offset_ns = self._offset_ns(poses, clock)
        doubtful = offset_ns or clock.rough or self._scans.clock.rough
        return on_the_scans_clock(poses, offset_ns, self.steps) if doubtful else poses

    def _offset_ns(self, poses: Trajectory, clock: Clock) -> int:
        return other_clock(poses, clock, self._scans.clock, *self._scans.span_ns)

    def _filled(self, supplied: Trajectory) -> Trajectory:
        """Return the robot's odometry, with the built-in one standing in if much of it is missing."""
        if self.spanned_by(supplied):
            return supplied
        odometer, stamps, poses, problems = Odometer(), [], [np.eye(4)], []
        for scan in progress(self._surroundings(), "odometry", len(self._scans)):
            motion = odometer.advance(scan, supplied)
            stamps.append(scan.stamp_ns)
            poses.append(LEAP @ poses[-1] if motion.step is None else poses[-1] @ motion.step)
            problems += [motion.problem] if motion.problem else []
        if len(problems) <= UNCOVERED_SHARE * len(stamps):
            return supplied
        log.warning("%s stands in for %d of %d scans: %s", NAME, len(problems), len(stamps), problems[0])
        return Trajectory.from_matrices(stamps, poses[1:], f"{supplied.name} and {NAME}")


def _check_unit(scans: Scans) -> None:
    points = next(filter(len, (scan.points() for scan in islice(scans, LOOKED_INTO))), None)
    if points is not None and (median := np.median(np.linalg.norm(points[:, :3], axis=1))) > FURTHEST_MEDIAN:
        raise HetprError(
            f"half the points of {scans.topic} are over {median:,.0f} m from its origin, as if they were in "
            "millimetres or in a map's frame; give scans in metres, in the sensor's own frame"
        )
