"""Live scans and odometry on one thread, and the newest complete window on another."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from .clouds.scan import TIME_FIELDS, Scan
from .clouds.trajectory import Trajectory
from .clouds.windows import Window
from .settings import Settings

PATIENCE = 1.0  # seconds that a window waits for its odometry
WAITING_WINDOWS, KEPT_POSES = 32, 50_000
SWEEP_NS = 95_000_000  # how far past its stamp a scan with point times needs poses
MARGIN_NS = 2 * 10**9  # of poses on each side of a window


@dataclass(frozen=True)
class Job:
    window: tuple[Scan, ...]
    odometry: Trajectory | None  # None unless it covers the whole window
    arrival: float  # of the newest frame, on the monotonic clock


class Feed:
    """Adding never waits for recognition. Windows that a newer one overtakes are dropped."""

    def __init__(self, settings: Settings, with_odometry: bool) -> None:
        self.frames = 0
        self._with_odometry = with_odometry
        self._window = Window(settings)
        self._waiting: deque[tuple[tuple[Scan, ...], float]] = deque(maxlen=WAITING_WINDOWS)
        self._poses: deque[tuple[int, list[float]]] = deque(maxlen=KEPT_POSES)
        self._changed = threading.Condition()
        self._closed = False

    def add_scan(self, scan: Scan) -> None:
        with self._changed:
            self.frames += 1
            frames = self._window.push(scan)
            if self._window.full:
                self._waiting.append((frames, time.monotonic()))
                self._changed.notify()

    def add_pose(self, stamp_ns: int, row: list[float]) -> None:
        with self._changed:
            if self._poses and stamp_ns < self._poses[-1][0] - MARGIN_NS:  # a bag has looped
                self._poses.clear()
            self._poses.append((stamp_ns, row))
            if self._waiting:
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def take(self) -> Job | None:
        """Wait for the newest window whose odometry has come, or has had its time. None once closed."""
        with self._changed:
            while not self._closed and not (ready := self._ready()):
                self._changed.wait(PATIENCE / 10 if self._waiting else None)
            if self._closed:
                return None
            for _ in range(ready):
                window, arrival = self._waiting.popleft()
            poses = list(self._poses)
        first, last = window[0].stamp_ns - MARGIN_NS, window[-1].stamp_ns + MARGIN_NS
        if nearby := [pose for pose in poses if first <= pose[0] <= last]:
            odometry = Trajectory([stamp for stamp, _ in nearby], [row for _, row in nearby], "the odometry")
            if all(odometry.covers(scan.stamp_ns) for scan in window):
                return Job(window, odometry, arrival)
        return Job(window, None, arrival)

    def _ready(self) -> int:
        """Return how many of the waiting windows there are up to the newest that can be worked on."""
        for count in range(len(self._waiting), 0, -1):
            window, arrival = self._waiting[count - 1]
            needed = window[-1].stamp_ns + SWEEP_NS * any(name in TIME_FIELDS for name in window[-1].fields)
            arrived = self._poses and self._poses[-1][0] >= needed
            if arrived or not self._with_odometry or time.monotonic() - arrival > PATIENCE:
                return count
        return 0
