"""Consecutive frames, merged into one cropped and downsampled cloud."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, transform
from ..geometry.voxels import downsample
from ..settings import Settings
from ..support.kernels import Array, kernel
from .scan import Scan

DESKEW_STEPS = 8  # poses across a sweep; points between them are interpolated linearly
RAYS = 40_000  # about as many of a window's returns are kept with their origins


@dataclass(frozen=True)
class Submap:
    """A window of frames in its anchor frame's coordinates."""

    stamp_ns: int
    points: Array
    T_odom_sensor: Array | None = None
    # Where several frames are merged: returns as x, y, z and the row of `origins` that they were seen from.
    # Row 0 is the anchor scan, or else the nearest one with points.
    rays: Array | None = None
    origins: Array | None = None


def anchor_of(window: Sequence[Scan], settings: Settings) -> Scan:
    return window[0] if settings.anchor == "first" else window[-1]


def aggregate(window: Sequence[Scan], odometry: Trajectory | None, settings: Settings) -> Submap:
    """Merge a window into its anchor frame. Without odometry the frames are stacked as they are."""
    window = [prepared(scan, settings) for scan in window]
    anchor = anchor_of(window, settings)
    stamp_ns = anchor.stamp_ns
    if odometry and odometry.jumps(window[0].stamp_ns, window[-1].stamp_ns):
        # The other frames would land in the wrong spot, and could carry the pose there.
        window, odometry = [anchor], None
    if odometry is None:
        parts = [scan.points() for scan in window]
        if len(window) == 1:
            return Submap(stamp_ns, merge(parts, settings))
        # The stack may be smeared, so only the anchor scan's rays can be trusted.
        return Submap(stamp_ns, merge(parts, settings), None, *rays_of([anchor.points()], np.zeros((1, 3))))
    T_odom_anchor = odometry.at(stamp_ns)
    parts = [moved_points(scan, odometry, inverse(T_odom_anchor), settings.deskew) for scan in window]
    if len(window) == 1:
        return Submap(stamp_ns, merge(parts, settings), T_odom_anchor)
    origins = (inverse(T_odom_anchor) @ odometry.at([scan.stamp_ns for scan in window]))[:, :3, 3]
    order = 1 if anchor is window[0] else -1
    return Submap(stamp_ns, merge(parts, settings), T_odom_anchor, *rays_of(parts[::order], origins[::order]))


def rays_of(frames: Sequence[Array], origins: Array) -> tuple[Array, Array]:
    """Return the `rays` and `origins` of frames that are in one coordinate frame, the anchor scan first."""
    kept = [i for i, points in enumerate(frames) if len(points)] or [0]
    parts = [frames[i][:: len(frames[i]) * len(kept) // RAYS | 1] for i in kept]
    rays = np.concatenate(parts)
    rays[:, 3] = np.repeat(np.arange(len(kept)), [len(part) for part in parts])
    return rays, np.pad(origins[kept], [(0, 0), (0, 1)]).astype(np.float32)


def merge(frames: Sequence[Array], settings: Settings) -> Array:
    """Stack, crop and downsample frames that are in one coordinate frame."""
    points = frames[0] if len(frames) == 1 else np.concatenate(frames)
    return downsample(points, settings.voxel, settings.max_range, total=settings.counted)


def prepared(scan: Scan, settings: Settings) -> Scan:
    """Return a frame as it is merged. For a method that counts points, that is one of weight 1 a voxel.

    The scan keeps the result, as it is in many windows. Calling this early takes the work off an answer.
    """
    if not settings.counted:
        return scan
    size = settings.needs.counted_voxel
    if (name := f"_counted_at_{size}") not in vars(scan):
        points, seconds = scan.timed_points()
        points[:, 3] = 0 if seconds is None else seconds
        voxels = downsample(points, size)
        rows = np.column_stack([voxels, np.ones(len(voxels), np.float32)])
        fields = ("x", "y", "z", "untimed" if seconds is None else "time", "intensity")
        vars(scan)[name] = Scan(scan.stamp_ns, rows.view([(own, np.float32) for own in fields])[:, 0])
    return vars(scan)[name]


def moved_points(scan: Scan, odometry: Trajectory, T_target_odom: Array, timed: bool) -> Array:
    """Return a scan's points in another frame, each moved by the pose at its own time if that is known."""
    points, seconds = scan.timed_points() if timed else (scan.points(), None)
    if seconds is None:
        return transform(T_target_odom @ odometry.at(scan.stamp_ns), points)
    knots = np.linspace(seconds.min(), seconds.max(), DESKEW_STEPS + 1)
    poses = T_target_odom @ odometry.at(scan.stamp_ns + (knots * 1e9).astype(np.int64))
    deskew(points, seconds, knots, poses)
    return points


def deskew(points: Array, seconds: Array, knots: Array, poses: Array) -> None:
    """Move points, in place, by the pose at their own time. `poses` are at the evenly spaced `knots`."""
    steps = np.concatenate([poses[:-1, :3], np.diff(poses[:, :3], axis=0)], axis=1).astype(np.float32)
    _deskew(points, seconds, knots[0], len(steps) / max(knots[-1] - knots[0], 1e-9), steps.reshape(-1, 24))


@kernel
def _deskew(points: Array, seconds: Array, start: float, rate: float, steps: Array) -> None:
    """Each row of `steps` holds the top of a pose, and then its change up to the next."""
    for i in range(len(points)):
        position = (seconds[i] - start) * rate
        k = np.uint64(min(max(int(position), 0), len(steps) - 1))
        share = np.float32(position - k)
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            a, b = 4 * axis, 4 * axis + 12
            early = steps[k, a] * x + steps[k, a + 1] * y + steps[k, a + 2] * z + steps[k, a + 3]
            change = steps[k, b] * x + steps[k, b + 1] * y + steps[k, b + 2] * z + steps[k, b + 3]
            points[i, axis] = early + share * change
