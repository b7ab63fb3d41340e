"""The scans that have arrived and are still to be localised."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ..scans.scan import Scan
from ..scans.windows import LATE, Continuity

PATIENCE = 1.0  # seconds that a scan waits for its odometry
BEHIND = 1.0  # seconds without catching up, after which only the newest scan is worked on for as long again


class Arrival(NamedTuple):
    scan: Scan
    at: float  # on the monotonic clock


class Backlog:
    """Gives out every scan in order, once its odometry has come. It skips scans only when far behind."""

    def __init__(self, awaited: Callable[[Scan], bool]) -> None:
        """`awaited` says whether a scan's odometry is still to come."""
        self.continuity = Continuity()
        self.frames = self.skipped = 0
        self._awaited = awaited
        self._waiting: deque[Arrival] = deque()
        self._caught_up = self._skipped_at = -math.inf

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, scan: Scan) -> str:
        """Add a scan. If it is left out or breaks the stream, return why."""
        self.frames += 1
        if (fault := self.continuity.follow(scan)) != LATE:
            now = time.monotonic()
            self._caught_up = self._caught_up if self._waiting else now
            self._waiting.append(Arrival(scan, now))
        return fault

    def take(self) -> Arrival | None:
        """Return the next scan, unless there is none or its odometry is on the way."""
        now, waiting = time.monotonic(), self._waiting
        if not (waiting and self._ready(waiting[0], now)):
            self._caught_up = now
            return None
        behind = now - self._caught_up > BEHIND or now - self._skipped_at < BEHIND
        while behind and len(waiting) > 1 and self._ready(waiting[1], now):
            waiting.popleft()
            self.skipped, self._skipped_at = self.skipped + 1, now
        return waiting.popleft()

    def _ready(self, arrival: Arrival, now: float) -> bool:
        return now - arrival.at > PATIENCE or not self._awaited(arrival.scan)
