"""Live scans on one thread, and the newest complete window on another."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from ..scans.scan import Scan
from ..scans.windows import Window
from ..settings import Settings

PATIENCE = 1.0  # seconds that a window waits for its odometry, or for a newer one
WAITING_WINDOWS = 16
RECENT_FRAMES = 3  # that the built-in odometry is given at least
LONGEST_GAP_NS = 3 * 10**9
JITTER_NS = 500_000_000  # a frame less late than this is out of order, not from an earlier time
CLOCK_JUMPED = "the clock jumped back"
GAP = "a gap in the stamps"
LAYOUT_CHANGED = "the layout changed"


@dataclass(frozen=True)
class Job:
    window: tuple[Scan, ...]
    recent: tuple[Scan, ...]  # the window, and a few frames before it if it is short
    number: int  # of the newest frame, counted from the start
    arrival: float  # of that frame, on the monotonic clock
    breaks: int  # in the stream so far; nothing is carried across one


class Feed:
    """Adding never waits for recognition. Windows that a newer one overtakes are skipped."""

    def __init__(self, settings: Settings, rate: float, awaited: Callable[[Scan], bool]) -> None:
        """`awaited` says whether a scan's odometry is still to come."""
        self.frames = self.lost = self.skipped = self.breaks = 0
        self.newest: Scan | None = None
        self._settings, self._period, self._awaited = settings, 1 / rate, awaited
        self._window, self._recent = Window(settings), deque[Scan](maxlen=RECENT_FRAMES)
        self._steps: deque[int] = deque(maxlen=21)
        self._waiting: deque[Job] = deque(maxlen=WAITING_WINDOWS)
        self._used, self._due = 0, 0.0
        self._changed = threading.Condition()

    def add(self, scan: Scan) -> str | None:
        """Add a frame. If it breaks the stream, return how."""
        with self._changed:
            self.frames += 1
            step = scan.stamp_ns - self.newest.stamp_ns if self.newest else 0
            if -JITTER_NS < step < 0:
                return None
            if reason := self._break(scan, step):
                self.breaks += 1
                self._window = Window(self._settings)
                for frames in (self._recent, self._steps, self._waiting):
                    frames.clear()
            elif step:
                self._steps.append(step)
                self.lost += max(round(step / median(self._steps)) - 1, 0)
            self.newest, window = scan, self._window.push(scan)
            self._recent.append(scan)
            if self._window.full:
                recent = max(window, tuple(self._recent), key=len)
                self._waiting.append(Job(window, recent, self.frames, time.monotonic(), self.breaks))
                self._changed.notify()
            return reason

    def wake(self) -> None:
        """Note that odometry has come."""
        with self._changed:
            if self._waiting and self._waiting[-1].arrival >= self._due:
                self._changed.notify()

    def take(self, timeout: float) -> Job | None:
        """Return the newest window that is due and whose odometry has come, if there is one in time."""
        with self._changed:
            if not (ready := self._changed.wait_for(self._ready, timeout)):
                return None
            for _ in range(ready):
                job = self._waiting.popleft()
            self.skipped += max(job.number - len(job.window) - self._used, 0)
            self._used, self._due = job.number, job.arrival + 0.9 * self._period
            return job

    def _break(self, scan: Scan, step: int) -> str | None:
        if not self.newest:
            return None
        if step < 0:
            return CLOCK_JUMPED
        if (scan.frame_id, scan.records.dtype) != (self.newest.frame_id, self.newest.records.dtype):
            return LAYOUT_CHANGED
        return GAP if step > LONGEST_GAP_NS else None

    def _ready(self) -> int:
        """Return how many of the waiting windows there are up to the newest that can be worked on."""
        now = time.monotonic()
        for count in range(len(self._waiting), 0, -1):
            job = self._waiting[count - 1]
            if job.arrival >= self._due and (
                now - job.arrival > PATIENCE or not self._awaited(job.window[-1])
            ):
                return count
        stream_ended = self._waiting and now > max(self._waiting[-1].arrival + PATIENCE, self._due)
        return len(self._waiting) if stream_ended else 0
