"""Pose files: TUM, KITTI, MulRan, named columns, g2o and LIO-SAM. docs/formats.md describes them."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...errors import HetprError
from ...geometry.trajectory import Trajectory, to_rows, valid_rows
from ...scans.records import FURTHEST
from ...support.files import atomic_write
from ...support.kernels import Array
from ..hints import NO_HINTS, Hints
from .graph_files import cloud_poses, g2o_poses
from .pose_columns import NOT_ENOUGH, named_poses
from .pose_frames import as_transforms, check_scalar_last, lidar_poses, lidar_rows
from .stamps import paired, read_times, to_nanoseconds
from .tables import Table, words

log = logging.getLogger(__name__)

TIMES = ("times.txt", "timestamps.txt")  # as KITTI's odometry and raw sequences name them
_FORMS = "`seconds x y z qx qy qz qw`, 12 numbers of a 3 x 4 matrix, or columns that a heading names so"


def read_poses(
    path: Path, hints: Hints = NO_HINTS, scan_stamps: Callable[[], list[int]] | None = None
) -> Trajectory:
    """Read a LiDAR's poses. Any without stamps get those of a times file, of the scans, or 0, 1, 2 s."""
    stamps, rows = read_pose_rows(path, hints)
    if stamps is None:
        if times := hints.use("times") or next(filter(Path.is_file, map(path.with_name, TIMES)), None):
            stamps, counted = read_times(Path(times)), f"stamps in {times}"
        else:
            stamps, counted = scan_stamps() if scan_stamps else made_up_stamps(range(len(rows))), "scans"
        counted = f"there are {len(rows)} poses in {path} and {len(stamps)} {counted}"
        kept = len(paired(range(len(stamps)), len(rows), hints, counted))
        stamps, rows = stamps[:kept], rows[:kept]
    return trajectory_of(stamps, rows, path)


def trajectory_of(stamps_ns: list[int], rows: Array, path: Path) -> Trajectory:
    """Return a file's poses, without the zero quaternions that odometry sends before it has started."""
    started = rows[:, 3:].any(axis=1)
    if not started.all():
        log.warning("skipped %d poses of %s whose quaternions are zeros", (~started).sum(), path)
    return Trajectory(np.array(stamps_ns, np.int64)[started], rows[started], str(path))


def made_up_stamps(numbers: Sequence[int]) -> list[int]:
    return [number * 10**9 for number in numbers]


def read_pose_rows(path: Path, hints: Hints, homes: Sequence[Path] = ()) -> tuple[list[int] | None, Array]:
    """Return a file's stamps, if it has any, and the LiDAR's x, y, z, qx, qy, qz, qw."""
    stamps, values = cloud_poses(path) if path.suffix.lower() == ".pcd" else _text_poses(Table(path), hints)
    _check_range(values, path)
    homes = [*homes, path.parent]
    if values.ndim == 3:
        rows = to_rows(lidar_poses(values, path, stamps is not None, hints, homes))
    else:
        rows = lidar_rows(values, path, hints, homes)
    if not rows[:, 3:].any():
        raise HetprError(f"the quaternions of {path} are all zeros; {NOT_ENOUGH}")
    if stamps and len(set(stamps)) < 0.9 * len(stamps):
        raise HetprError(
            f"{path} repeats its stamps, as if they had been rounded; save them with all their digits"
        )
    return stamps, rows


def write_tum(path: Path, trajectory: Trajectory, nanoseconds: bool = False) -> None:
    with atomic_write(path, text=True) as file:
        for stamp, row in zip(trajectory.stamps_ns.tolist(), trajectory.rows.tolist(), strict=True):
            print(stamp if nanoseconds else f"{stamp // 10**9}.{stamp % 10**9:09d}", *row, file=file)


def _text_poses(table: Table, hints: Hints) -> tuple[list[int] | None, Array]:
    """Return the stamps, if there are any, and either rows with quaternions or 4 x 4 matrices."""
    if next(table.rows(), None) is None:
        raise HetprError(f"{table.path} has no row of numbers, and so no poses; give a file of {_FORMS}")
    return g2o_poses(table, hints) or named_poses(table) or _unnamed(table, hints)


def _unnamed(table: Table, hints: Hints) -> tuple[list[int] | None, Array]:
    """Tell the layout by the count of numbers in a row."""
    lines, texts = zip(*table.packed_rows(), strict=True)
    width, stamped = len(texts[0]), len(texts[0]) in (8, 13, 17)
    if width - stamped not in (7, 12, 16):
        remedy = NOT_ENOUGH if width in (3, 4) else f"give {_FORMS}"
        raise HetprError(f"{table.path}, line {lines[0]} has {width} numbers, and no quaternion; {remedy}")
    stamps = to_nanoseconds([row[0] for row in texts], table.path) if stamped else None
    values = np.array([row[stamped:] for row in texts], np.float64)
    if width == 7 and (np.abs(values[:, 0]).min() >= FURTHEST or not valid_rows(values.clip(-9, 9)).any()):
        raise HetprError(
            f"{table.path} has 7 columns that are not a position and a quaternion, as if z were missing "
            "or they held angles; give `seconds x y z qx qy qz qw`, or name the columns in a heading"
        )
    _check_range(values, table.path)
    if width - stamped == 7:
        if _quaternion_order(table, values, stamped, hints) == "wxyz":
            values[:, 3:] = np.roll(values[:, 3:], -1, axis=1)
        return stamps, values
    poses, sound = as_transforms(values)
    if not sound.all():
        raise table.fault(lines[int(sound.argmin())], "is not a rigid transform, written row by row")
    return stamps, poses


def _quaternion_order(table: Table, rows: Array, stamped: bool, hints: Hints) -> str:
    if order := hints.use("quaternion"):
        return order
    titled = any(
        not comment and len(words(text)) == rows.shape[1] + stamped for text, comment in table.headings[-1:]
    )
    mentioned = any(
        re.search(r"\bq_?0\b|\bq_?w\W+q_?x|wxyz", text, re.IGNORECASE) for text, _ in table.headings
    )
    if titled or mentioned or not stamped:
        raise HetprError(
            f"the columns of {table.path} are not certain; name them `time x y z qx qy qz qw` in order, "
            "or, if a quaternion follows x y z, give `--quaternion xyzw` or `--quaternion wxyz`"
        )
    check_scalar_last(rows, table.path)
    return "xyzw"


def _check_range(values: Array, path: Path) -> None:
    if (wild := np.abs(values).reshape(len(values), -1).max(axis=1) >= FURTHEST).any():
        raise HetprError(
            f"pose {wild.argmax() + 1} of {path} has a value beyond {FURTHEST:g}; give positions in metres"
        )
