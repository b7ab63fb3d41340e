"""Building a map from scans and their poses."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..clouds.aggregation import aggregate, anchor_of, moved_points, window_size
from ..clouds.scan import Scan
from ..clouds.trajectory import Trajectory
from ..clouds.transforms import rigid
from ..clouds.voxels import downsample
from ..clouds.windows import Spacing, Window, covered
from ..errors import HetprError
from ..kernels import Array
from ..settings import PLACE_SPACING, Settings
from .place_map import Map
from .writing import Draft, fused_voxel, new_map

PATCH_LENGTH = 40.0  # metres of path whose frames are fused into one patch
PENDING_POINTS = 2_000_000


def build_map(
    scans: Iterable[Scan],
    poses: Trajectory,
    path: str | Path,
    settings: Settings | None = None,
    spacing: float = PLACE_SPACING,
) -> Map:
    """Write a map with a place every `spacing` metres, and return it. `poses` are the sensor's."""
    settings = settings or Settings()
    window, picker = Window(settings), Spacing(spacing)
    stamps, place_poses, route, travelled = [], [], [], {}
    with new_map(Path(path), settings) as draft:
        patches = _Patches(draft, settings)
        for scan in covered(scans, poses):
            route.append(poses.at(scan.stamp_ns)[:3, 3])
            travelled[scan.stamp_ns] = patches.add(scan, poses, route[-1])
            frames = window.push(scan)
            draft.header["aggregate"] = window_size(scan, settings)
            # The start of the drive gets places too, from the few frames that there are by then.
            if not window.full and settings.anchor == "first":
                continue
            stamp_ns = anchor_of(frames, settings).stamp_ns
            pose = poses.at(stamp_ns)
            if picker.due(pose[:3, 3]):
                draft.clouds.append(aggregate(frames, poses, settings).points)
                stamps.append(stamp_ns)
                place_poses.append(pose)
        patches.flush()
        if not stamps or not patches.points:
            raise HetprError("the scans hold no full window of valid points; check the topic and --aggregate")
        along = np.array([travelled[stamp] for stamp in stamps])
        draft.close(np.array(stamps), np.array(place_poses), along, np.array(route))
    return Map(path)


class _Patches:
    """Fuses every frame of the drive, one stretch at a time."""

    def __init__(self, draft: Draft, settings: Settings) -> None:
        self.points = 0
        self._draft, self._settings = draft, settings
        self._parts: list[Array] = []
        self._pending = 0
        self._origin = np.zeros(3)
        self._position: Array | None = None
        self._first = self._along = 0.0

    def add(self, scan: Scan, poses: Trajectory, position: Array) -> float:
        """Fuse a scan taken at `position`; return the length of the path so far."""
        step = 0.0 if self._position is None else float(np.linalg.norm(position - self._position))
        if self._along + step - self._first > PATCH_LENGTH:
            self.flush()
        self._position, self._along = position, self._along + step
        if not self._parts:
            self._origin, self._first = position, self._along
        points = moved_points(scan, poses, rigid(np.eye(3), -position), self._settings.deskew)
        points[:, 3] = 1
        points = downsample(points, self._settings.voxel, self._settings.max_range)
        points[:, :3] += position - self._origin
        self._parts.append(points)
        self._pending += len(points)
        if self._pending > PENDING_POINTS:
            self._fuse()
        return self._along

    def flush(self) -> None:
        if self._parts:
            self._fuse()
            points = self._parts.pop()
            self._draft.add_patch(self._origin, points, self._first, self._along)
            self.points += len(points)

    def _fuse(self) -> None:
        self._parts = [downsample(np.concatenate(self._parts), fused_voxel(self._settings), total=True)]
        self._pending = 0
