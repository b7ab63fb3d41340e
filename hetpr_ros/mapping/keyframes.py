"""Picking the frames of a drive that show something new."""

import numpy as np

from ..support.kernels import Array


class Keyframes:
    """Picks poses that are at least so many metres, degrees or seconds from the one picked before."""

    def __init__(self, metres: float, degrees: float, seconds: float) -> None:
        self._square, self._trace, self._ns = metres**2, 1 + 2 * np.cos(np.radians(degrees)), seconds * 1e9
        self._last: tuple[int, Array] | None = None

    def due(self, stamp_ns: int, pose: Array) -> bool:
        if self._last is not None:
            last_ns, last = self._last
            step = pose[:3, 3] - last[:3, 3]
            near = step @ step < self._square and np.vdot(pose[:3, :3], last[:3, :3]) > self._trace
            if near and abs(stamp_ns - last_ns) < self._ns:
                return False
        self._last = stamp_ns, pose
        return True
