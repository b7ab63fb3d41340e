"""Consecutive frames, merged into one cropped and downsampled cloud."""

from collections.abc import Iterable, Sequence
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


def merge(frames: Iterable[Array], settings: Settings) -> Array:
    """Stack, crop and downsample frames that are in one coordinate frame."""
    parts = [_counted(points, settings) if settings.counted else points for points in frames]
    points = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return downsample(points, settings.voxel, settings.max_range, total=settings.counted)


def _counted(points: Array, settings: Settings) -> Array:
    points = downsample(points, settings.needs.counted_voxel, settings.max_range)
    points[:, 3] = 1
    return points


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
    _deskew(points, seconds, knots, poses.astype(np.float32))


@kernel
def _deskew(points: Array, seconds: Array, knots: Array, poses: Array) -> None:
    steps = len(knots) - 1
    rate = steps / max(knots[-1] - knots[0], 1e-9)
    for i in range(len(points)):
        position = (seconds[i] - knots[0]) * rate
        k = min(max(int(position), 0), steps - 1)
        share = np.float32(position - k)
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for a in range(3):
            early = poses[k, a, 0] * x + poses[k, a, 1] * y + poses[k, a, 2] * z + poses[k, a, 3]
            late = (
                poses[k + 1, a, 0] * x + poses[k + 1, a, 1] * y + poses[k + 1, a, 2] * z + poses[k + 1, a, 3]
            )
            points[i, a] = early + share * (late - early)
