"""What the node knows about its own state, for /diagnostics and the log."""

import math
import time
from collections import deque
from collections.abc import Callable

TRANSPORT_REMEDY = (
    "start its driver or bag player with config/fastdds.xml, as only the publisher can give large clouds room"
)
REMEMBERED = 10.0  # seconds for which a problem is reported after it last occurred
RATE_SECONDS = 3.0  # over which the input's rate is measured
STALL = 0.7  # seconds without a cloud, which a transport that resends then follows with
BURST = 4  # so many clouds
BURST_SECONDS = 0.12  # this quickly
DEFAULT_SEGMENT = 512 << 10  # bytes of Fast DDS's shared memory; smaller clouds pass unharmed


class Health:
    """Problems are kept by kind. Each is logged when it begins, and again while it lasts."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.values: dict[str, object] = dict.fromkeys(("odometry", "latency_ms", "last_rejection"), "")
        self.unusable = 0  # clouds
        self._log = log
        self._problems: dict[str, tuple[str, float, float]] = {}  # text, when it occurred, when it was logged
        self._arrivals: deque[float] = deque(maxlen=1000)
        self._listening_since = -math.inf

    def report(self, kind: str, text: str) -> None:
        """Note a problem, or with no text that one is over."""
        before = self._problems.pop(kind, None)
        if text:
            now, logged = time.monotonic(), before[2] if before and before[0] == text else -math.inf
            if now - logged >= REMEMBERED:
                self._log(text)
                logged = now
            self._problems[kind] = text, now, logged

    def problems(self) -> list[str]:
        return [text for text, at, _ in self._problems.values() if time.monotonic() - at < REMEMBERED]

    def worked(self, seconds: float) -> None:
        """Note how long the node has just been too busy to listen."""
        if seconds > BURST_SECONDS:
            self._listening_since = time.monotonic()

    def heard(self, size: int) -> None:
        """Note a cloud of so many bytes. Blame the transport for a burst after a pause that was not ours."""
        (at := self._arrivals).append(time.monotonic())
        if size <= DEFAULT_SEGMENT or len(at) <= BURST:
            return
        paused = at[-BURST] - max(at[-BURST - 1], self._listening_since) > STALL
        if paused and at[-1] - at[-BURST] < BURST_SECONDS:
            self.report("stall", f"the LiDAR's frames arrive late and in bursts; {TRANSPORT_REMEDY}")

    @property
    def input_hz(self) -> float:
        now = time.monotonic()
        recent = [at for at in self._arrivals if now - at < RATE_SECONDS]
        return (len(recent) - 1) / (recent[-1] - recent[0]) if len(recent) > 1 else 0.0
