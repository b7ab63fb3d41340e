"""Tells when another localiser, such as AMCL, needs our pose again. Time is the scans' stamps."""

import math
from collections import deque

import numpy as np

from ..geometry.trajectory import Trajectory
from ..support.kernels import Array
from .correction import yaw_of

KEPT_POSES = 100  # ten seconds of ours, or of theirs that ours have yet to reach
REPLY_NS = 2 * 10**9  # in which it takes a pose up and publishes its own
UNANSWERED = 3  # hand-overs, after which a localiser that says nothing is left alone
LONGEST_PAUSE_NS = 60 * 10**9  # between corrections; each in a row doubles the pause, as it resets the other
STUBBORN = 3  # corrections in a row, after which the fault cannot be chance


class Watchdog:
    def __init__(self, metres: float, degrees: float) -> None:
        self._metres, self._degrees = metres, degrees
        self._ours: deque[tuple[int, Array]] = deque(maxlen=KEPT_POSES)
        self._theirs: deque[tuple[int, list[float]]] = deque(maxlen=KEPT_POSES)
        self.reset()

    def reset(self) -> None:
        """Forget the poses so far, as they do not lead up to the next one."""
        self._ours.clear()
        self._theirs.clear()
        self._agrees = False
        self._strays = ""  # how far its last pose was off, if too far
        self._handed_ns = self._unanswered = self._corrections = 0

    @property
    def stubborn(self) -> bool:
        return self._corrections >= STUBBORN and bool(self._strays)

    def add_theirs(self, stamp_ns: int, row: list[float]) -> None:
        self._theirs.append((stamp_ns, row))

    def handed(self, stamp_ns: int) -> None:
        self._corrections += bool(self._strays)
        self._handed_ns, self._unanswered = stamp_ns, self._unanswered + 1
        self._agrees, self._strays = False, ""

    def follow(self, stamp_ns: int, T_map_base: Array) -> str:
        """Take our next pose. Return why it must be handed over, or nothing."""
        self._ours.append((stamp_ns, T_map_base))
        reached = [pose for pose in self._theirs if pose[0] <= stamp_ns]
        if reached:
            self._theirs = deque((pose for pose in self._theirs if pose[0] > stamp_ns), KEPT_POSES)
            self._compare(*reached[-1])
        waited_ns = stamp_ns - self._handed_ns
        if self._agrees:
            self._corrections *= waited_ns < LONGEST_PAUSE_NS
            return ""
        if self._strays:
            return self._strays if waited_ns >= min(REPLY_NS * 2**self._corrections, LONGEST_PAUSE_NS) else ""
        return "it has not answered" if waited_ns >= REPLY_NS and self._unanswered < UNANSWERED else ""

    def _compare(self, stamp_ns: int, row: list[float]) -> None:
        stamps, poses = zip(*self._ours, strict=True)
        if not (path := Trajectory.from_matrices(stamps, poses)).covers(stamp_ns):
            return
        ours, theirs = path.at(stamp_ns), Trajectory([stamp_ns], [row]).at(stamp_ns)
        metres = float(np.linalg.norm(ours[:2, 3] - theirs[:2, 3]))
        degrees = abs(math.degrees(math.remainder(yaw_of(ours) - yaw_of(theirs), math.tau)))
        self._agrees, self._unanswered = metres <= self._metres and degrees <= self._degrees, 0
        self._strays = "" if self._agrees else f"it is {metres:.1f} m and {degrees:.0f} degrees off"
