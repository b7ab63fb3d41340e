"""Which frames of a recording make up a place or a query."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sized

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from .aggregation import anchor_of
from .scan import Scan

log = logging.getLogger(__name__)

# Odometry usually starts after the LiDAR and may drop out briefly. More scans than this without a pose
# mean a wrong file or clock.
UNCOVERED_SHARE = 0.1
UNCOVERED_SCANS = 20


def covered(scans: Iterable[Scan], *trajectories: Trajectory) -> Iterator[Scan]:
    """Yield the scans whose poses are known. A few others are skipped; more are an error."""
    allowed = max(UNCOVERED_SCANS, UNCOVERED_SHARE * len(scans)) if isinstance(scans, Sized) else np.inf
    kept, skipped, first_miss = 0, 0, None
    for scan in progress(scans, "scans"):
        lacking = next((poses for poses in trajectories if not poses.covers(scan.stamp_ns)), None)
        if lacking is None:
            kept += 1
            yield scan
            continue
        skipped += 1
        first_miss = first_miss or (lacking, scan.stamp_ns)
        if skipped > allowed:
            break
    if first_miss is None:
        return
    poses, stamp_ns = first_miss
    if skipped > min(allowed, kept):
        start, end = poses.stamps_ns[[0, -1]] / 1e9
        raise HetprError(
            f"the poses of {poses.name} ({start:.2f} s to {end:.2f} s) do not cover the scans' times: "
            f"{skipped} or more scans have none, the first at {stamp_ns / 1e9:.2f} s; "
            "give poses for the whole recording, on the clock of the scans' header stamps"
        )
    log.warning("skipped %d of %d scans that have no pose in %s", skipped, kept + skipped, poses.name)


class Window:
    """The newest frames of a stream, as many as make one cloud."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._frames: deque[Scan] = deque()

    def push(self, scan: Scan) -> tuple[Scan, ...]:
        """Add a frame and return the window. It starts afresh when time runs backwards."""
        size = self._settings.frames(scan.livox)
        if size != self._frames.maxlen or scan.stamp_ns < self._frames[-1].stamp_ns:
            self._frames = deque(maxlen=size)
        self._frames.append(scan)
        return tuple(self._frames)

    @property
    def full(self) -> bool:
        return len(self._frames) == self._frames.maxlen


class Spacing:
    """Picks positions along a path, each at least `metres` in a straight line from the one before."""

    def __init__(self, metres: float) -> None:
        if not 0 <= metres < np.inf:
            raise HetprError(f"spacing is {metres}; it must be a number of metres from 0 up")
        self._metres = metres
        self._last: Array | None = None

    def due(self, position: Array) -> bool:
        if self._last is not None and np.linalg.norm(position - self._last) < self._metres:
            return False
        self._last = position
        return True


class QueryPicker:
    """Picks full windows `spacing` metres apart along `path`, or one after another if there is none."""

    def __init__(self, path: Trajectory | None, spacing: float, settings: Settings) -> None:
        self.frames: tuple[Scan, ...] = ()
        self._path, self._spacing, self._settings = path, Spacing(spacing), settings
        self._window, self._fresh = Window(settings), 0

    def push(self, scan: Scan) -> tuple[Scan, ...] | None:
        """Add a frame, and return the window if it is a query."""
        self.frames, self._fresh = self._window.push(scan), self._fresh + 1
        if not self._window.full:
            return None
        if self._path:
            due = self._spacing.due(self._path.at(anchor_of(self.frames, self._settings).stamp_ns)[:3, 3])
        else:
            due = self._fresh >= len(self.frames)
        if not due:
            return None
        self._fresh = 0
        return self.frames


def query_windows(
    scans: Iterable[Scan], path: Trajectory | None, spacing: float, settings: Settings
) -> Iterator[tuple[Scan, ...]]:
    """Yield the windows that a QueryPicker picks. A recording shorter than one window yields what it has."""
    picker, yielded = QueryPicker(path, spacing, settings), False
    for window in filter(None, map(picker.push, scans)):
        yielded = True
        yield window
    if picker.frames and not yielded:
        yield picker.frames
