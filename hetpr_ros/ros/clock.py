"""The time in which scans are expected."""

import time

from rclpy.node import Node


class StreamClock:
    """Seconds that only go forward. Under simulated time they follow /clock, so a paused bag stops them."""

    def __init__(self, node: Node) -> None:
        self._node, self._seconds = node, 0.0
        self._simulated = node.get_parameter("use_sim_time").value
        self._last = self._read()

    def __call__(self) -> float:
        (was_simulated, before), (simulated, now) = self._last, (reading := self._read())
        self._seconds += max(now - before, 0.0) if simulated == was_simulated else 0.0
        self._last = reading
        return self._seconds

    def _read(self) -> tuple[bool, float]:
        # ROS time is zero until /clock is heard.
        if self._simulated and (now_ns := self._node.get_clock().now().nanoseconds):
            return True, now_ns / 1e9
        return False, time.monotonic()
