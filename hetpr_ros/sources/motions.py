"""The poses of a recording's LiDAR, from wherever the user says they are."""

import logging
from typing import TYPE_CHECKING

from ..errors import HetprError
from ..geometry.trajectory import Frames, Trajectory, refuse_world_frame
from ..motion.frame_tree import FrameTree
from ..motion.scan_odometry import scan_odometry
from ..node_options import BUILTIN, FROM_TF, NO_ODOMETRY
from ..settings import Settings
from .recordings import Scans

if TYPE_CHECKING:
    from .bags.bag import Bag

log = logging.getLogger(__name__)

DRIFTS = (
    "the poses come from the built-in odometry, which drifts and closes no loop; "
    "for more than a small site, give those of a SLAM system with --poses"
)


class Motions:
    """Each source is a topic, a file, `tf`, `tf:FRAME` or `builtin`."""

    def __init__(self, scans: Scans, settings: Settings | None = None) -> None:
        """The built-in odometry leaves out what `settings` say is the robot's own body."""
        self._scans, self._settings = scans, settings or Settings()
        self._bag: Bag | None = getattr(scans, "bag", None)
        self._frame = scans.frame_id.lstrip("/")
        refuse_world_frame(self._frame)

    def poses(self, source: str | None, fixed: str = "map") -> Trajectory:
        """Return the LiDAR's poses. By default they are the recording's own, or else built in.

        A bare `tf` gives them in the frame `fixed`.
        """
        if source is None and self._bag and not self._bag.has_poses:
            if poses := self._from_tf(fixed):
                return poses
            source = BUILTIN
        if source == BUILTIN:
            log.warning(DRIFTS)
            return scan_odometry(self._scans, unbroken=True)
        kind, _, frame = (source or "").lstrip("/").partition(":")
        if kind == FROM_TF:
            if poses := self._from_tf(frame or fixed):
                return poses
            raise HetprError(
                f"the recording's TF does not move the clouds' frame, {self._frame}, in {frame or fixed}; "
                "record /tf and /tf_static, or name the fixed frame as in tf:odom"
            )
        poses = self._scans.poses(source)
        if not (doubt := poses.frames.doubt(self._frame, poses.name)):
            return poses
        if mounted := self._tree(poses.frames.moving).mounted(poses, self._frame):
            return mounted
        log.warning("%s", doubt)
        return poses

    def odometry(self, source: str | None) -> Trajectory | None:
        """Return what merges the frames: the source if one is named, or else TF, or else the scans."""
        if source == NO_ODOMETRY:
            return None
        if source:
            return scan_odometry(self._scans) if source == BUILTIN else self.poses(source, "odom")
        found = self._from_tf("odom") or scan_odometry(self._scans)
        log.info("no --odometry: using %s", found.name)
        return found

    def _from_tf(self, fixed: str) -> Trajectory | None:
        refuse_world_frame(self._frame, fixed)
        return self._tree(fixed).poses(Frames(fixed, self._frame))

    def _tree(self, frame: str) -> FrameTree:
        if self._bag is None:
            return FrameTree()
        from .bags.transforms import read_tree  # with the bag libraries, which other sources do without

        return read_tree(self._bag, self._scans.topic, Frames(frame, self._frame))
