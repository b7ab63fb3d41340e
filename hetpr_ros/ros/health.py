"""What the node knows about its own state, for /diagnostics and the log."""

import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from ..scans.scan import Scan
from .feed import Feed
from .tracker import Outcome

REMEMBERED = 10.0  # seconds for which a problem is reported after it last occurred
RATE_SECONDS = 3.0
SILENCE = 3.0  # seconds without a cloud, after which the watchdog speaks
# seconds without a cloud, and then so many this quickly
STALL = 0.7
BURST = 4
BURST_SECONDS = 0.12
BEARINGS = 72


class Health:
    """Problems are kept by kind. Each is logged when it begins, and again while it lasts."""

    def __init__(self, feed: Feed, log: Callable[[str], None]) -> None:
        self._feed, self._log = feed, log
        self._problems: dict[str, tuple[str, float, float]] = {}  # text, when it occurred, when it was logged
        self._arrivals: deque[float] = deque(maxlen=1000)
        self._started = time.monotonic()
        self._values: dict[str, object] = dict.fromkeys(("odometry", "latency_ms", "last_rejection"), "")
        self._lock = threading.Lock()
        self.unusable = 0

    def report(self, kind: str, text: str, period: float = REMEMBERED) -> None:
        """Note a problem, or with no text that one is over."""
        with self._lock:
            now, before = time.monotonic(), self._problems.pop(kind, None)
            if not text:
                return
            logged = before[2] if before and before[0] == text else -np.inf
            if now - logged >= period:
                self._log(text)
                logged = now
            self._problems[kind] = text, now, logged

    def problems(self) -> list[str]:
        with self._lock:
            return [text for text, at, _ in self._problems.values() if time.monotonic() - at < REMEMBERED]

    def heard(self) -> None:
        self._arrivals.append(time.monotonic())

    @property
    def silent(self) -> bool:
        return time.monotonic() - (self._arrivals[-1] if self._arrivals else self._started) > SILENCE

    @property
    def held_up(self) -> bool:
        """Whether the newest clouds came all at once after a pause, as when a transport resends them."""
        if len(at := self._arrivals) <= BURST:
            return False
        return at[-BURST] - at[-BURST - 1] > STALL and at[-1] - at[-BURST] < BURST_SECONDS

    def answered(self, outcome: Outcome, latency_ms: int) -> None:
        self._values |= {"odometry": outcome.motion.state, "latency_ms": latency_ms}
        if outcome.motion.problem:
            self.report("odometry", outcome.motion.problem)
        if not len(outcome.submap.points):
            self.report("points", "a cloud has no valid point in range; check that the LiDAR is not covered")
        if outcome.answer.reason:
            self._values["last_rejection"] = outcome.answer.reason

    def values(self) -> dict[str, object]:
        feed, now = self._feed, time.monotonic()
        recent = [at for at in self._arrivals if now - at < RATE_SECONDS]
        rate = (len(recent) - 1) / (recent[-1] - recent[0]) if len(recent) > 1 else 0.0
        return {
            "input_hz": f"{rate:.1f}",
            "frames_received": feed.frames,
            "frames_lost": feed.lost,
            "frames_skipped": feed.skipped,
            "frames_unusable": self.unusable,
            **(describe_sensor(feed.newest) if feed.newest else {}),
            **self._values,
        }


def describe_sensor(scan: Scan) -> dict[str, object]:
    """Return what a frame tells of its LiDAR."""
    points = scan.thinned(4000).points()
    x, y, z = points[:, :3].T.astype(np.float64)
    seen = np.unique(np.floor(np.arctan2(y, x) / (2 * np.pi) * BEARINGS) % BEARINGS)
    gap = np.diff(seen, append=seen[:1] + BEARINGS).max(initial=1) if len(seen) else BEARINGS + 1
    width = (BEARINGS + 1 - gap) * 360 / BEARINGS
    height = np.ptp(np.degrees(np.arctan2(z, np.hypot(x, y)))) if len(z) else 0.0
    kind = "Livox" if scan.livox else "panoramic" if width > 300 else "narrow"
    return {
        "sensor": f"{kind}, {scan.records.size} points in {scan.frame_id}, fields {' '.join(scan.fields)}",
        "field_of_view": f"{width:.0f} x {height:.0f} degrees",
    }
