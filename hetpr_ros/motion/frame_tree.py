"""TF without ROS: the node and the bag reader fill the same tree."""

from bisect import bisect_left, bisect_right
from functools import reduce

import numpy as np

from ..geometry.trajectory import Frames, Trajectory
from ..support.kernels import Array

Span = tuple[int, int]  # first and last stamp
ALWAYS: Span = (-(2**62), 2**62)
LOOP_NS = 2 * 10**9  # a live pose this much older than the newest means that the clock has jumped back


class History:
    """The poses of one frame in another. A live one keeps only its `kept` newest."""

    def __init__(self, name: str, frames: Frames, static: bool = False, kept: int | None = None) -> None:
        self.name, self.frames, self.static = name, frames, static
        self.newest_ns = ALWAYS[0]
        self._kept = kept
        self._stamps: list[int] = []
        self._rows: list[list[float]] = []

    def add(self, stamp_ns: int, row: list[float]) -> None:
        if self.static or (self._kept and stamp_ns < self.newest_ns - LOOP_NS):
            self._stamps, self._rows = [], []
        at = bisect_right(self._stamps, stamp_ns)
        self._stamps.insert(at, stamp_ns)
        self._rows.insert(at, row)
        self.newest_ns = ALWAYS[1] if self.static else self._stamps[-1]
        if self._kept and len(self._stamps) > 1.1 * self._kept:
            del self._stamps[: -self._kept], self._rows[: -self._kept]

    def during(self, span: Span) -> Trajectory:
        """Return the poses of a span of time, and the next one on each side."""
        part = slice(max(bisect_left(self._stamps, span[0]) - 1, 0), bisect_right(self._stamps, span[1]) + 1)
        stamps, rows = self._stamps[part], self._rows[part]
        return Trajectory(stamps, rows, self.name, self.frames)


Step = tuple[History, bool]  # a link, and whether it is walked from child to parent


class FrameTree:
    """Frames, each with one parent."""

    def __init__(self, kept: int | None = None) -> None:
        self._kept = kept
        self._links: dict[str, History] = {}  # by child

    def add(self, stamp_ns: int, row: list[float], frames: Frames, static: bool) -> None:
        link = self._links.get(frames.moving)
        if link is None or (link.frames, link.static) != (frames, static):
            link = History("TF", frames, static, self._kept)
        link.add(stamp_ns, row)
        self._links[frames.moving] = link

    def clear(self) -> None:
        self._links = {}

    def newest_ns(self, frames: Frames) -> int | None:
        """Return up to when a pair of frames is linked, or None if it is not."""
        path = self._path(frames)
        return None if path is None else min((link.newest_ns for link, _ in path), default=ALWAYS[1])

    def pose(self, frames: Frames, stamp_ns: int) -> Array | None:
        """Return the pose of one frame in another, if it is known at that time."""
        path = self._path(frames)
        chained = None if path is None else _chain(path, (stamp_ns, stamp_ns), np.array([stamp_ns]))
        return chained[1][0] if chained and len(chained[0]) else None

    def poses(self, frames: Frames, span: Span = ALWAYS) -> Trajectory | None:
        """Return the path of one frame in another, or None if nothing that moves links them."""
        path = self._path(frames) or []
        if not (moving := [link.during(span).stamps_ns for link, _ in path if not link.static]):
            return None
        stamps, poses = _chain(path, span, max(moving, key=len))
        name = f"TF from {frames.fixed} to {frames.moving}"
        return Trajectory.from_matrices(stamps, poses, name, frames) if len(stamps) else None

    def mounted(self, poses: Trajectory, frame: str) -> Trajectory | None:
        """Return the poses of a frame that rides on the one whose poses are given, if it is linked to it."""
        if not frame or poses.frames.moving in ("", frame):
            return poses
        if (path := self._path(Frames(poses.frames.moving, frame))) is None:
            return None
        stamps, mounts = _chain(path, (poses.stamps_ns[0], poses.stamps_ns[-1]), poses.stamps_ns)
        if not len(stamps):
            return None
        frames = Frames(poses.frames.fixed, frame)
        return Trajectory.from_matrices(stamps, poses.at(stamps) @ mounts, poses.name, frames)

    def _path(self, frames: Frames) -> list[Step] | None:
        (root, up), (other_root, down) = self._ancestry(frames.fixed), self._ancestry(frames.moving)
        if root != other_root:
            return None
        return [(link, True) for link in up if link not in down] + [
            (link, False) for link in reversed(down) if link not in up
        ]

    def _ancestry(self, frame: str) -> tuple[str, list[History]]:
        links: list[History] = []
        while (link := self._links.get(frame)) and link not in links:
            links.append(link)
            frame = link.frames.fixed
        return frame, links


def _chain(path: list[Step], span: Span, stamps: Array) -> tuple[Array, Array]:
    """Return the stamps at which every link of a path is known, and the poses along it then."""
    parts = [(link.during(span), link.static, upward) for link, upward in path]
    for poses, static, _ in parts:
        if not static:
            stamps = stamps[poses.covering(stamps)]
    if not len(stamps):
        return stamps, np.empty((0, 4, 4))
    steps = (np.linalg.inv(poses.at(stamps)) if upward else poses.at(stamps) for poses, _, upward in parts)
    return stamps, reduce(np.matmul, steps, np.tile(np.eye(4), (len(stamps), 1, 1)))
