"""Rigid transforms as 4 x 4 float64 matrices. Quaternions are x, y, z, w."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..support.kernels import Array, kernel

UP = np.array([0.0, 0.0, 1.0])
SAME_DEGREES = 8.0
# An odd polynomial for the arctangent on 0 to 1, good to 1e-5 rad.
_ARCTANGENT = np.array([0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660], np.float32)


def rigid(rotation: ArrayLike, translation: ArrayLike = 0.0) -> Array:
    """Return the transform, or stack of transforms, that rotates and then translates."""
    rotation = np.asarray(rotation)
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, translation, 1.0
    return pose


def planar(yaw: float, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Array:
    """Return the transform that turns about z and then translates."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1.0]])


def inverse(pose: Array) -> Array:
    return rigid(pose[:3, :3].T, -pose[:3, 3] @ pose[:3, :3])


def nearest_rigid(poses: Array) -> Array:
    """Return a pose, or a stack of them, whose rotation has been blended or has gathered rounding errors."""
    left, _, right = np.linalg.svd(poses[..., :3, :3])
    return rigid(left @ right, poses[..., :3, 3])


def upright(up: Array) -> Array:
    """Return the rotation that takes the unit vector `up` to z and keeps the heading of the x axis."""
    forward = np.eye(3)[0 if abs(up[0]) < 0.99 else 2]
    forward = forward - up * (up @ forward)
    forward /= np.linalg.norm(forward)
    return np.array([forward, np.cross(up, forward), up])


def separation(first: Array, second: Array) -> tuple[float, float]:
    """Return the distance in metres and the angle in degrees between two poses."""
    cosine = (np.sum(first[:3, :3] * second[:3, :3]) - 1) / 2
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3])), float(
        np.degrees(np.arccos(cosine.clip(-1, 1)))
    )


def change_between(first: Array, second: Array) -> Array:
    """Return the shift, and the rotation vector about the fixed axes, that lead from one pose to another."""
    turn = second[:3, :3] @ first[:3, :3].T
    axis = (turn - turn.T)[[2, 0, 1], [1, 2, 0]] / 2
    sine = max(np.sqrt(axis @ axis), 1e-12)
    angle = np.arctan2(sine, (turn.trace() - 1) / 2)
    return np.concatenate([second[:3, 3] - first[:3, 3], axis * angle / sine])


@kernel
def same_pose(first: Array, second: Array, metres: float) -> bool:
    """Return whether two poses are one answer rather than rivals."""
    squares, trace = 0.0, 0.0
    for row in range(3):
        squares += (first[row, 3] - second[row, 3]) ** 2
        for column in range(3):
            trace += first[row, column] * second[row, column]
    return bool(squares < metres**2 and (trace - 1) / 2 > np.cos(np.radians(SAME_DEGREES)))


@kernel
def bearing(x: Any, y: Any) -> Any:
    """Return the angle of a float32 direction, from 0 to a full turn. Unlike atan2, this vectorises."""
    half_turn = np.float32(np.pi)
    slope = min(abs(x), abs(y)) / max(abs(x), abs(y), np.float32(1e-20))
    angle = np.float32(0)
    for term in range(5):
        angle = angle * slope * slope + _ARCTANGENT[term]
    angle *= slope
    angle = half_turn * np.float32(0.5) - angle if abs(y) > abs(x) else angle
    angle = half_turn - angle if x < 0 else angle
    return half_turn + half_turn - angle if y < 0 else angle


def transform(pose: Array, points: Array) -> Array:
    """Return float32 points moved by a pose. Columns after x, y and z are kept."""
    moved = np.array(points, np.float32, order="C")
    move(np.array(pose, np.float64, order="C"), moved)
    return moved


@kernel
def move(pose: Array, points: Array) -> None:
    """Move points in place."""
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            points[i, axis] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]
