"""Whose poses a file holds, and which way round its quaternions are.

Few files say. What decides is the direction in which the poses move, seen from their own axes.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy

from ...errors import HetprError
from ...geometry.trajectory import to_rows, valid_rows
from ...geometry.transforms import inverse, planar, rigid
from ...support.kernels import Array
from ..hints import Hints
from .tables import Table

log = logging.getLogger(__name__)

FILE_FRAMES = ("camera", "mulran")  # whose poses are moved to the LiDAR as their file is read
MULRAN_POSES = "global_pose.csv"
SLAM_POSES = ("optimized_poses.txt", "odom_poses.txt")  # as SC-LIO-SAM and its relatives name them
T_VEHICLE_LIDAR = planar(np.radians(179.6654), 1.7042, -0.021, 1.8047)  # MulRan's
LEAST_TRAVEL = 1.0  # metres, below which a direction means nothing


def as_transforms(numbers: Array) -> tuple[Array, Array]:
    """Return rows of 12 or 16 numbers as 4 x 4 matrices, and which of them are rigid transforms."""
    matrices = numbers.reshape(len(numbers), -1, 4)
    poses = rigid(matrices[:, :3, :3], matrices[:, :3, 3])
    turns = np.clip(poses[:, :3, :3], -9, 9)
    skew = np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    complete = (matrices[:, 3:] == [0, 0, 0, 1]).all(axis=(1, 2))
    return poses, (skew < 0.03) & (np.linalg.det(turns) > 0) & complete


def lidar_poses(poses: Array, path: Path, stamped: bool, hints: Hints, homes: Sequence[Path]) -> Array:
    """Return a file's matrices as the LiDAR's poses. KITTI's calibration is looked for in `homes`."""
    frame = hints.use("pose_frame") if hints.pose_frame in FILE_FRAMES else hints.pose_frame
    if not frame and stamped:
        if path.name != MULRAN_POSES:
            raise HetprError(
                f"{path} is laid out like MulRan's {MULRAN_POSES}, whose poses are the vehicle's; "
                "say which they are with `--pose-frame mulran` or `--pose-frame lidar`"
            )
        frame = "mulran"
    if frame == "mulran":
        log.info("%s holds the poses of MulRan's vehicle; moving them to its LiDAR", path)
        return poses @ T_VEHICLE_LIDAR
    if frame not in (None, "camera") or (not frame and not hints.calibration and path.name in SLAM_POSES):
        return poses
    found = (home / "calib.txt" for home in homes if (home / "calib.txt").is_file())
    file = Path(hints.use("calibration")) if hints.calibration else next(found, None)
    T_camera_lidar = _read_calibration(file) if file else None
    frame = frame or _frame_by_travel(poses, T_camera_lidar) or ("camera" if hints.calibration else None)
    if frame == "lidar":
        return poses
    if not frame or T_camera_lidar is None:
        raise HetprError(
            f"{path} may hold the poses of a camera, as KITTI's do, rather than of the LiDAR; give "
            "`--pose-frame camera --calibration calib.txt`, or `--pose-frame lidar`"
        )
    log.info("%s holds the poses of a camera; moving them to the LiDAR by %s", path, file)
    return inverse(T_camera_lidar) @ poses @ T_camera_lidar


def lidar_rows(rows: Array, path: Path, hints: Hints, homes: Sequence[Path]) -> Array:
    """Return a file's rows with quaternions as the LiDAR's, which they are unless a flag says otherwise."""
    if hints.pose_frame not in FILE_FRAMES and not hints.calibration:
        return rows
    rows, valid = rows.copy(), valid_rows(rows)
    if valid.any():
        turns = scipy.spatial.transform.Rotation.from_quat(rows[valid, 3:]).as_matrix()
        rows[valid] = to_rows(lidar_poses(rigid(turns, rows[valid, :3]), path, False, hints, homes))
    return rows


def looks_along_z(poses: Array) -> bool:
    """A camera looks along its z axis, and a LiDAR that is driven about never does."""
    travel = _travel(poses[:, :3, :3], poses[:, :3, 3])
    return travel is not None and bool(abs(travel[2]) > 0.5)


def check_scalar_last(rows: Array, path: Path) -> None:
    """Refuse quaternions that make far better sense with the scalar first."""
    if not valid_rows(rows).all():
        return
    readings = [
        scipy.spatial.transform.Rotation.from_quat(q).as_matrix()
        for q in (rows[:, 3:], np.roll(rows[:, 3:], -1, axis=1))
    ]
    travels = [_travel(turns, rows[:, :3]) for turns in readings]
    drifts = [0.0 if travel is None else 1 - np.linalg.norm(travel) for travel in travels]
    tumbles = [1 - np.linalg.norm(turns[:, :, 2].mean(axis=0)) for turns in readings]
    erratic = all(as_read > max(5 * other, 0.002) for as_read, other in (drifts, tumbles))
    if erratic or np.allclose(rows[0], [0, 0, 0, 1, 0, 0, 0], atol=1e-4):
        raise HetprError(
            f"the quaternions of {path} look like qw qx qy qz, where TUM files have qw last; "
            "say which with `--quaternion wxyz` or `--quaternion xyzw`, or name the columns in a heading"
        )


def _frame_by_travel(poses: Array, T_camera_lidar: Array | None) -> str | None:
    if T_camera_lidar is None:
        return None if looks_along_z(poses) else "lidar"
    travel = _travel(poses[:, :3, :3], poses[:, :3, 3])
    if np.allclose(T_camera_lidar, np.eye(4), atol=1e-6):
        return "lidar"
    lead = 0.0 if travel is None else travel @ T_camera_lidar[:3, 0] - travel[0]
    return "camera" if lead > 0.5 else "lidar" if lead < -0.5 else None


def _travel(turns: Array, positions: Array) -> Array | None:
    """Return the mean direction of motion in the moving frame. It is shorter the more that varies."""
    steps = np.diff(positions, axis=0)
    length = np.linalg.norm(steps, axis=1).sum()
    return np.einsum("nij,ni->j", turns[:-1], steps) / length if length >= LEAST_TRAVEL else None


def _read_calibration(path: Path) -> Array:
    """Read the LiDAR's pose in the camera's frame: the line `Tr:`, or a file of just that matrix."""
    table = Table(path)
    named = {
        number: line[label.end() :]
        for number, line in enumerate(table.lines, 1)
        if (label := re.match(r'[\s",;]*Tr(_velo(_to)?_cam)?\b[:"]*', line, re.IGNORECASE))
    }
    texts = [text for _, row in ([] if named else table.packed_rows()) for text in row]
    for number, rest in named.items():
        texts += table.packed(number, rest.partition("#")[0])
    if len(texts) in (12, 16):
        [transform], [sound] = as_transforms(np.array([texts], np.float64))
        if sound:
            return transform
    raise HetprError(
        f"{path} has no single line `Tr:` with the 12 numbers of a rigid transform; "
        "give the calib.txt from KITTI's odometry calibration files"
    )
