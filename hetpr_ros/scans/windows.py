"""Which frames of a recording make up a place or a query."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from statistics import median

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from .aggregation import anchor_of
from .patterns import fills_in
from .scan import Scan

log = logging.getLogger(__name__)

# Odometry usually starts after the LiDAR and may drop out briefly. More scans than this without a pose
# mean a wrong file or clock.
UNCOVERED_SHARE = 0.1
UNCOVERED_SCANS = 20
# A step in the stamps is a gap if it is longer than both of these; keyframes are seconds apart anyway.
LONGEST_GAP_NS = 3 * 10**9
GAP_FRAMES = 5
JITTER_NS = 500_000_000  # a frame less late than this is out of order, not from an earlier time
LATE = "a frame is out of order"
CLOCK_JUMPED = "the clock jumped back"
GAP = "a gap in the stamps"
LAYOUT_CHANGED = "the layout changed"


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


class Continuity:
    """Tells whether each frame of a stream, live or recorded, follows on from the one before."""

    def __init__(self) -> None:
        self.newest: Scan | None = None
        self.lost = 0  # frames, as judged from gaps in the stamps
        self._steps: deque[int] = deque(maxlen=21)
        self._layout: tuple[str, np.dtype] | None = None

    def follow(self, scan: Scan) -> str:
        """Return LATE for a frame to leave out, how a frame breaks the stream, or else nothing."""
        before = self.newest
        step = scan.stamp_ns - before.stamp_ns if before else 0
        if -JITTER_NS < step < 0:
            return LATE
        self.newest = scan
        if step < 0:
            return CLOCK_JUMPED
        if scan.records.size:  # an empty frame has no layout of its own
            layout, self._layout = self._layout, (scan.frame_id, scan.records.dtype)
            if layout and layout != self._layout:
                return LAYOUT_CHANGED
        usual = median(self._steps) if self._steps else 0
        self._steps.extend([step] if step else [])
        if step > max(LONGEST_GAP_NS, GAP_FRAMES * usual):
            return GAP
        self.lost += max(round(step / usual) - 1, 0) if usual else 0
        return ""


class Window:
    """The newest frames of a stream, as many as make one cloud. It starts afresh where the stream breaks."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._continuity = settings, Continuity()
        self._frames: deque[Scan] = deque()
        self._sparse: bool | None = None
        self.size = 1
        self.fault = ""  # how the newest frame broke the stream

    def push(self, scan: Scan) -> tuple[Scan, ...]:
        """Add a frame and return the window, or nothing if the frame is out of order and left out."""
        self.fault = fault = self._continuity.follow(scan)
        if fault == LATE:
            return ()
        if self._sparse is None and self._frames and not (fault or self._settings.aggregate or scan.livox):
            self._sparse = fills_in(self._frames[-1], scan)
        self.size = self._settings.frames(scan.livox or bool(self._sparse))
        self._frames = deque([scan] if fault else [*self._frames, scan], self.size)
        return tuple(self._frames)

    @property
    def full(self) -> bool:
        return len(self._frames) == self.size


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
        if not (frames := self._window.push(scan)):
            return None
        self.frames, self._fresh = frames, self._fresh + 1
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
