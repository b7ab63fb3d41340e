"""The recent path, as one cloud to search for."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ..geometry.transforms import inverse, separation, transform
from ..scans.aggregation import Submap, merge, moved_points, prepared, rays_of
from ..settings import Settings
from .frames import Frame

KEYFRAMES = 10
STEP = 0.1  # of the typical range, after which another keyframe is kept
LEAST_STEP = 0.3  # m
TURN = 15.0  # degrees, likewise
POINTS = 120_000  # of all the frames together


class Trail:
    """The newest frames, as many as make one cloud, and a few keyframes from further back."""

    def __init__(self) -> None:
        self._newest: deque[Frame] = deque()
        self._keyframes: deque[Frame] = deque(maxlen=KEYFRAMES)

    def add(self, frame: Frame, window: int) -> None:
        self._newest = deque([*self._newest, frame], window)
        metres, degrees = separation(self._keyframes[-1].pose, frame.pose) if self._keyframes else (np.inf, 0)
        if metres > max(STEP * frame.lever, LEAST_STEP) or degrees > TURN:
            self._keyframes.append(frame)

    def frames(self) -> tuple[list[Frame], int]:
        """Return the frames, newest first, and how many of them make the window."""
        first_ns = self._newest[0].scan.stamp_ns
        older = [frame for frame in self._keyframes if frame.scan.stamp_ns < first_ns]
        return [*older, *self._newest][::-1], len(self._newest)


def submap_of(frames: Sequence[Frame], described: int, settings: Settings) -> Submap:
    """Merge frames into the first. All give rays, but only the first `described` the method's cloud."""
    T_anchor_path, parts = inverse(frames[0].pose), []
    for rank, frame in enumerate(frames):
        whole = rank < described and not settings.needs.any_extent
        scan, pose = (
            prepared(frame.scan, settings) if whole else frame.scan.thinned(POINTS // len(frames)),
            T_anchor_path @ frame.pose,
        )
        if frame.poses:
            parts.append(
                moved_points(
                    scan, frame.poses, pose @ inverse(frame.poses.at(scan.stamp_ns)), settings.deskew
                )
            )
        else:
            parts.append(transform(pose, scan.points()))
    origins = np.array([(T_anchor_path @ frame.pose)[:3, 3] for frame in frames])
    return Submap(
        frames[0].scan.stamp_ns, merge(parts[:described], settings), frames[0].pose, *rays_of(parts, origins)
    )
