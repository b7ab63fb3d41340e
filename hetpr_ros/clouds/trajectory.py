"""Poses over time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ..errors import HetprError
from ..kernels import Array
from .transforms import rigid

END_SLACK_NS = 150_000_000  # how far past its ends a trajectory is continued: a sweep and a half
# Two poses further apart than both of these enclose a dropout, where the path is unknown.
DROPOUT_NS, DROPOUT_METRES = 2 * 10**9, 6.0
# A step is a leap if it exceeds the usual pace by a fixed amount plus a change of pace: metres, then radians.
LEAPS = ((0.5, 8.0), (0.05, 3.0))


class Frames(NamedTuple):
    """The names of the frame that poses are in and of the one that moves, where the source gives them."""

    fixed: str = ""
    moving: str = ""

    def doubt(self, cloud_frame: str, poses: str) -> str | None:
        """Refuse poses that cannot be those of a cloud's frame. Return a warning if they may not be."""
        cloud_frame = cloud_frame.lstrip("/")
        if not cloud_frame or cloud_frame == self.moving:
            return None
        if cloud_frame == self.fixed:
            raise HetprError(
                f"the clouds are in {cloud_frame}, the world frame of {poses}; "
                "choose a topic in the sensor's own frame, such as FAST-LIO's /cloud_registered_body"
            )
        if not self.moving:
            return None
        return (
            f"{poses} gives the poses of {self.moving}, which is taken to be the clouds' frame, {cloud_frame}"
        )


class Trajectory:
    """Stamped poses, interpolated between stamps. Rows are x, y, z, qx, qy, qz, qw."""

    def __init__(
        self,
        stamps_ns: ArrayLike,
        rows: ArrayLike,
        name: str = "the trajectory",
        frames: Frames | None = None,
    ) -> None:
        self.name = name
        self.frames = frames or Frames()
        self.stamps_ns, order = np.unique(np.asarray(stamps_ns, np.int64), return_index=True)
        if not len(order):
            raise HetprError(f"{name} holds no poses; choose another topic or file")
        self.rows = np.asarray(rows, np.float64)[order]
        valid = valid_rows(self.rows)
        if not valid.all():
            raise HetprError(
                f"{name} has a pose at {self.stamps_ns[~valid][0] / 1e9:.3f} s that is not a finite position "
                "and a unit quaternion; poses are x y z qx qy qz qw"
            )

    @classmethod
    def from_matrices(cls, stamps_ns: ArrayLike, poses: ArrayLike) -> "Trajectory":
        return cls(stamps_ns, to_rows(np.asarray(poses, np.float64)))

    def covers(self, stamp_ns: int) -> bool:
        """Return whether the pose at a stamp is known."""
        after = int(np.searchsorted(self.stamps_ns, stamp_ns))
        around = slice(max(after - 1, 0), after + 1)
        stamps, positions = self.stamps_ns[around], self.rows[around, :3]
        if np.abs(stamps - stamp_ns).min() <= END_SLACK_NS:
            return True
        moved = np.linalg.norm(positions[-1] - positions[0])
        return len(stamps) == 2 and bool(stamps[1] - stamps[0] <= DROPOUT_NS or moved <= DROPOUT_METRES)

    def jumps(self, first_ns: int, last_ns: int) -> bool:
        """Return whether the poses around some stamps leap, as after a reset or a closed loop."""
        low, high = np.searchsorted(self.stamps_ns, [first_ns - END_SLACK_NS, last_ns + END_SLACK_NS])
        around = slice(max(low - 1, 0), high + 1)
        rows, seconds = self.rows[around], np.diff(self.stamps_ns[around]) / 1e9
        if len(rows) < 2:
            return False
        rotations = Rotation.from_quat(rows[:, 3:])
        steps = (
            np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1),
            (rotations[:-1].inv() * rotations[1:]).magnitude(),
        )
        return any(
            (step - np.median(step / seconds) * seconds > least + change * seconds).any()
            for step, (least, change) in zip(steps, LEAPS, strict=True)
        )

    def at(self, stamps_ns: ArrayLike) -> Array:
        """Return the 4 x 4 pose at a stamp, or a stack of them at several."""
        stamps = np.clip(stamps_ns, self.stamps_ns[0] - END_SLACK_NS, self.stamps_ns[-1] + END_SLACK_NS)
        after = np.minimum(np.maximum(np.searchsorted(self.stamps_ns, stamps), 1), len(self.rows) - 1)
        before = np.maximum(after - 1, 0)
        span = np.maximum(self.stamps_ns[after] - self.stamps_ns[before], 1)
        share = np.clip((stamps - self.stamps_ns[before]) / span, -2, 3)[..., None]
        start, end = self.rows[before], self.rows[after]
        first = Rotation.from_quat(start[..., 3:])
        turn = (first.inv() * Rotation.from_quat(end[..., 3:])).as_rotvec()
        rotation = (first * Rotation.from_rotvec(share * turn)).as_matrix()
        return rigid(rotation, start[..., :3] + share * (end[..., :3] - start[..., :3]))


def valid_rows(rows: Array) -> Array:
    """Return which rows hold a finite position and a unit quaternion."""
    return np.isfinite(rows).all(axis=-1) & (np.abs(np.linalg.norm(rows[..., 3:], axis=-1) - 1) < 0.05)


def to_rows(poses: Array) -> Array:
    """Return x, y, z, qx, qy, qz, qw of one pose or a stack of them."""
    quaternions = Rotation.from_matrix(np.array(poses[..., :3, :3])).as_quat()
    return np.concatenate([poses[..., :3, 3], quaternions], axis=-1)
