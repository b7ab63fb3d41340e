"""From a source of poses and the TF tree to the poses of the LiDAR, live and offline."""

from dataclasses import dataclass

import numpy as np

from ..geometry.trajectory import Frames, Trajectory, refuse_world_frame
from ..geometry.transforms import separation
from .frame_tree import ALWAYS, FrameTree, Span

BASE_FRAME = "base_link"  # as REP 105 names a robot's
ALIKE_METRES = 0.1  # poses closer than this and ALIKE_DEGREES need not be told apart
ALIKE_DEGREES = 1.0
COMPARED = 20  # poses of a topic that are looked up in TF


@dataclass(frozen=True)
class LidarPoses:
    poses: Trajectory | None  # nothing if TF was asked for, and does not move the LiDAR
    doubt: str = ""  # why they may be another frame's
    rival: Trajectory | None = None  # the LiDAR's poses if the source's are the base's after all


def lidar_poses(
    source: Trajectory | None, tree: FrameTree, frames: Frames, span: Span = ALWAYS, base: str = BASE_FRAME
) -> LidarPoses:
    """Return the poses of the clouds' frame, `frames.moving`. Clouds in a world frame are refused.

    They come from a topic's or a file's poses, `source`, or without one from TF, in `frames.fixed`.
    """
    lidar = frames.moving.lstrip("/")
    refuse_world_frame(lidar, frames.fixed)
    if source is None:
        return LidarPoses(tree.poses(Frames(frames.fixed, lidar), span))
    if doubt := source.frames.doubt(lidar, source.name):
        mounted = tree.mounted(source, lidar)
        return LidarPoses(mounted) if mounted else LidarPoses(source, doubt)
    if source.frames.moving or not source.frames.fixed or not lidar:
        return LidarPoses(source)
    return _unnamed(source, tree, lidar, base)


def poses_of(frame: str, poses: Trajectory) -> Trajectory:
    """Return the same poses, said to be those of a frame."""
    return Trajectory(poses.stamps_ns, poses.rows, poses.name, Frames(poses.frames.fixed, frame))


def _unnamed(source: Trajectory, tree: FrameTree, lidar: str, base: str) -> LidarPoses:
    """A PoseStamped does not say what moves. That matters only if the LiDAR is mounted off the base."""
    if not (of_base := tree.mounted(poses_of(base, source), lidar)) or _alike(of_base, source):
        return LidarPoses(source)
    for frame, poses in ((base, of_base), (lidar, source)):
        span = source.stamps_ns[0], source.stamps_ns[-1]
        if (in_tf := tree.poses(Frames(source.frames.fixed, frame), span)) and _alike(in_tf, source):
            return LidarPoses(poses)
    doubt = f"{source.name} does not say whether its poses are those of {base} or of {lidar}"
    return LidarPoses(source, f"{doubt}, which TF mounts elsewhere", of_base)


def _alike(first: Trajectory, second: Trajectory) -> bool:
    stamps = second.stamps_ns[first.covering(second.stamps_ns)]
    if not len(stamps := stamps[:: len(stamps) // COMPARED + 1]):
        return False
    metres, degrees = np.median(list(map(separation, first.at(stamps), second.at(stamps))), axis=0)
    return bool(metres < ALIKE_METRES and degrees < ALIKE_DEGREES)
