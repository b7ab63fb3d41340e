"""Poses over time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import HetprError
from ..support.kernels import Array, kernel

WORLD_FRAMES = ("map", "odom", "world", "earth", "utm", "camera_init", "odom_lidar", "lidar_odom")
_USE_SENSOR_FRAME = "choose a topic in the sensor's own frame, such as FAST-LIO's /cloud_registered_body"
UNNAMED = "the trajectory"
END_SLACK_NS = 150_000_000  # how far past its ends a trajectory is continued: a sweep and a half
# Two poses further apart than both of these enclose a dropout, where the path is unknown.
DROPOUT_NS = 2 * 10**9
DROPOUT_METRES = 6.0
# A step is a leap if it exceeds the usual one by a fixed amount plus a change of velocity: metres, radians.
LEAPS = ((0.5, 8.0), (0.05, 3.0))
FASTEST = 80.0  # metres a second; no velocity above this is usual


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
                f"the clouds are in {cloud_frame}, the world frame of {poses}; {_USE_SENSOR_FRAME}"
            )
        if not self.moving:
            return None
        return (
            f"{poses} gives the poses of {self.moving}, which is taken to be the clouds' frame, "
            f"{cloud_frame}, as no TF links the two"
        )


def refuse_world_frame(cloud_frame: str, *fixed: str) -> None:
    """Refuse clouds that do not move with their sensor: their origin would be taken for the robot."""
    if cloud_frame and (cloud_frame in fixed or cloud_frame.rpartition("/")[2] in WORLD_FRAMES):
        raise HetprError(f"the clouds are in {cloud_frame}, a world frame; {_USE_SENSOR_FRAME}")


class Trajectory:
    """Stamped poses, interpolated between stamps. Rows are x, y, z, qx, qy, qz, qw."""

    def __init__(
        self,
        stamps_ns: ArrayLike,
        rows: ArrayLike,
        name: str = UNNAMED,
        frames: Frames | None = None,
    ) -> None:
        self.name = name
        self.frames = frames or Frames()
        self.stamps_ns, order = np.unique(np.asarray(stamps_ns, np.int64), return_index=True)
        if not len(order):
            raise HetprError(f"{name} holds no poses; choose another topic or file")
        self.rows = np.ascontiguousarray(np.asarray(rows, np.float64)[order])
        valid = valid_rows(self.rows)
        if not valid.all():
            raise HetprError(
                f"{name} has a pose at {self.stamps_ns[~valid][0] / 1e9:.3f} s that is not a finite position "
                "and a unit quaternion; poses are x y z qx qy qz qw"
            )

    @classmethod
    def from_matrices(
        cls, stamps_ns: ArrayLike, poses: ArrayLike, name: str = UNNAMED, frames: Frames | None = None
    ) -> "Trajectory":
        return cls(stamps_ns, to_rows(np.asarray(poses, np.float64)), name, frames)

    def covers(self, stamp_ns: int) -> bool:
        """Return whether the pose at a stamp is known."""
        return bool(self.covering(stamp_ns))

    def covering(self, stamps_ns: Any) -> Any:
        """Return, for one stamp or each of several, whether the pose is known."""
        after = np.searchsorted(self.stamps_ns, stamps_ns)
        before, after = np.maximum(after - 1, 0), np.minimum(after, len(self.rows) - 1)
        start, end = self.stamps_ns[before], self.stamps_ns[after]
        near = np.minimum(abs(stamps_ns - start), abs(end - stamps_ns)) <= END_SLACK_NS
        moved = np.linalg.norm(self.rows[after, :3] - self.rows[before, :3], axis=-1)
        return near | ((before < after) & ((end - start <= DROPOUT_NS) | (moved <= DROPOUT_METRES)))

    def jumps(self, first_ns: int, last_ns: int) -> bool:
        """Return whether the poses around some stamps leap, as after a reset or a closed loop."""
        low, high = np.searchsorted(self.stamps_ns, [first_ns - END_SLACK_NS, last_ns + END_SLACK_NS])
        around = slice(max(low - 1, 0), high + 1)
        rows, seconds = self.rows[around], np.diff(self.stamps_ns[around]) / 1e9
        if len(rows) < 2:
            return False
        turns = rows[:, 3:] / np.linalg.norm(rows[:, 3:], axis=1, keepdims=True)
        steps = (
            np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1),
            2 * np.arccos(np.abs(np.sum(turns[:-1] * turns[1:], axis=1)).clip(0, 1)),
        )
        return any(
            (step - min(np.median(step / seconds), FASTEST) * seconds > least + change * seconds).any()
            for step, (least, change) in zip(steps, LEAPS, strict=True)
        )

    def at(self, stamps_ns: ArrayLike) -> Array:
        """Return the 4 x 4 pose at a stamp, or a stack of them at several."""
        stamps = np.array(stamps_ns, np.int64)
        flat = stamps.reshape(-1)
        poses = _interpolate(self.stamps_ns, self.rows, flat, np.searchsorted(self.stamps_ns, flat))
        return poses.reshape(*stamps.shape, 4, 4)


@kernel
def _interpolate(known: Array, rows: Array, stamps: Array, following: Array) -> Array:
    """SciPy's rotations do the same, at a cost per call that a window of 20 frames feels."""
    poses, turn = np.zeros((len(stamps), 4, 4)), np.zeros(4)
    for i in range(len(stamps)):
        stamp = min(max(stamps[i], known[0] - END_SLACK_NS), known[-1] + END_SLACK_NS)
        after = min(max(following[i], 1), len(known) - 1)
        before = max(after - 1, 0)
        share = min(max((stamp - known[before]) / max(known[after] - known[before], 1), -2.0), 3.0)
        first = last = product = 0.0
        for k in range(3, 7):
            first += rows[before, k] * rows[before, k]
            last += rows[after, k] * rows[after, k]
            product += rows[before, k] * rows[after, k]
        angle = max(math.acos(min(abs(product) / math.sqrt(first * last), 1.0)), 1e-6)
        early = math.sin((1 - share) * angle) / math.sqrt(first)
        late = math.copysign(1.0, product) * math.sin(share * angle) / math.sqrt(last)
        for k in range(4):
            turn[k] = early * rows[before, 3 + k] + late * rows[after, 3 + k]
        scale = math.sqrt(2 / (turn[0] * turn[0] + turn[1] * turn[1] + turn[2] * turn[2] + turn[3] * turn[3]))
        x, y, z, w = turn[0] * scale, turn[1] * scale, turn[2] * scale, turn[3] * scale
        poses[i, 0, 0], poses[i, 0, 1], poses[i, 0, 2] = 1 - y * y - z * z, x * y - z * w, x * z + y * w
        poses[i, 1, 0], poses[i, 1, 1], poses[i, 1, 2] = x * y + z * w, 1 - x * x - z * z, y * z - x * w
        poses[i, 2, 0], poses[i, 2, 1], poses[i, 2, 2] = x * z - y * w, y * z + x * w, 1 - x * x - y * y
        for axis in range(3):
            poses[i, axis, 3] = rows[before, axis] + share * (rows[after, axis] - rows[before, axis])
        poses[i, 3, 3] = 1
    return poses


def valid_rows(rows: Array) -> Array:
    """Return which rows hold a finite position and a unit quaternion."""
    return np.isfinite(rows).all(axis=-1) & (np.abs(np.linalg.norm(rows[..., 3:], axis=-1) - 1) < 0.05)


def to_rows(poses: Array) -> Array:
    """Return x, y, z, qx, qy, qz, qw of one pose or a stack of them. SciPy would take 0.3 s to load."""
    turns = poses[..., :3, :3]
    trace = np.trace(turns, axis1=-2, axis2=-1)
    products = np.empty((*trace.shape, 4, 4))  # four times those of the quaternion's parts
    products[..., :3, :3] = turns + turns.swapaxes(-1, -2) + np.multiply.outer(1 - trace, np.eye(3))
    products[..., 3, :3] = products[..., :3, 3] = (
        turns[..., [2, 0, 1], [1, 2, 0]] - turns[..., [1, 2, 0], [2, 0, 1]]
    )
    products[..., 3, 3] = 1 + trace
    largest = np.diagonal(products, axis1=-2, axis2=-1).argmax(axis=-1)
    quaternions = np.take_along_axis(products, np.expand_dims(largest, (-1, -2)), axis=-2)[..., 0, :]
    return np.concatenate(
        [poses[..., :3, 3], quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True)], axis=-1
    )
