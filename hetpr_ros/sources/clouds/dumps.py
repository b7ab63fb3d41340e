"""What hdl_graph_slam and GLIM save: a numbered folder for each keyframe or submap, with its pose."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...errors import HetprError
from ...geometry.trajectory import Trajectory
from ...scans.scan import Scan
from ...support.kernels import Array
from ..hints import Hints
from ..poses.pose_files import made_up_stamps, read_poses
from ..poses.pose_frames import as_transforms
from ..poses.tables import Table
from ..scans import GROUND_TRUTH, Clock, Scans
from .bin_files import read_records
from .cloud_files import read_scan
from .damage import DamageError, check_count, reading

HDL_FILES = ("cloud.pcd", "data")
GLIM_FILES = ("points_compact.bin", "data.txt")
GLIM_POSES = "traj_lidar.txt"
_GLIM_POINT = np.dtype([(axis, "<f4") for axis in "xyz"])


def dumped(path: Path, names: tuple[str, str]) -> list[Path]:
    """Return the numbered folders under `path`, in order, if they hold the named cloud and its data."""
    folders = [folder for folder in path.iterdir() if folder.name.isdecimal()] if path.is_dir() else []
    if not any(all((folder / name).is_file() for name in names) for folder in folders):
        return []
    if lacking := [folder / name for folder in folders for name in names if not (folder / name).is_file()]:
        raise HetprError(f"there is no {lacking[0]}; copy or save the dump again, or remove that folder")
    return sorted(folders, key=lambda folder: int(folder.name))


def glim_submap(folder: Path) -> Array:
    """Return a submap's points in the map's frame."""
    file, T_map_submap = folder / GLIM_FILES[0], _pose(Table(folder / GLIM_FILES[1]), "T_world_origin")
    count, rest = divmod(file.stat().st_size, _GLIM_POINT.itemsize)
    with reading(file):
        check_count(file, count, count)
        if rest:
            raise DamageError("it is cut short")
    points = Scan(0, read_records(file, _GLIM_POINT)).valid_points()
    points[:, :3] = points[:, :3] @ T_map_submap[:3, :3].T + T_map_submap[:3, 3]
    return points


class HdlScans(Scans):
    """The keyframes of hdl_graph_slam or interactive_slam, at their optimised poses."""

    def __init__(self, folders: list[Path], hints: Hints) -> None:
        self.topic, self.hints, self._folders = folders[0].absolute().parent.name, hints, folders
        tables = [Table(folder / HDL_FILES[1]) for folder in folders]
        self._poses = [_pose(table, "estimate") for table in tables]
        self._stamps = [round(s) * 10**9 + round(ns) for s, ns in (_numbers(t, "stamp", 2) for t in tables)]
        if not all(0 <= first < second < 2**63 for first, second in pairwise([*self._stamps, 2**63 - 1])):
            self._stamps = made_up_stamps(range(len(folders)))

    def __len__(self) -> int:
        return len(self._folders)

    def __iter__(self) -> Iterator[Scan]:
        for folder, stamp_ns in zip(self._folders, self._stamps, strict=True):
            yield replace(read_scan(folder / HDL_FILES[0]), stamp_ns=stamp_ns)

    def recorded_poses(self, source: str | None) -> tuple[Trajectory, Clock]:
        if source is None or source.lstrip("/") == GROUND_TRUTH:
            return Trajectory.from_matrices(
                self._stamps, self._poses, f"the keyframes of {self.topic}"
            ), Clock()
        return read_poses(Path(source), self.hints, lambda: self._stamps), Clock()

    def files(self, *poses: str) -> list[Path]:
        own = [folder / name for folder in self._folders for name in HDL_FILES]
        return [*own, *(Path(name) for name in poses if Path(name).is_file())]


def _pose(table: Table, label: str) -> Array:
    [pose], [sound] = as_transforms(_numbers(table, label, 16)[None])
    if not sound:
        raise HetprError(f"the {label} in {table.path} is not a rigid transform; copy or save the dump again")
    return pose


def _numbers(table: Table, label: str, count: int) -> Array:
    """Return the numbers between a label and the next one."""
    found = re.search(rf"^{label}:?((\s+[-+]?\d[-+.\de]*)*)\s", "\n".join([*table.lines, ""]), re.MULTILINE)
    with reading(table.path):
        values = np.array(found[1].split() if found else [], np.float64)
    if len(values) != count or not np.isfinite(values).all():
        raise HetprError(f"{table.path} has no {label} of {count} numbers; copy or save the dump again")
    return values
