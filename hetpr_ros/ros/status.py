"""The one word that the robot may rely on."""

from collections.abc import Callable

from ..localization.estimate import LOCALISED, LOST, SEARCHING

SILENCE = 3.0  # seconds without a scan, after which a pose is too old to rely on


class Status:
    """`localised` only while scans bear the pose out, and every output of the set-up is being sent."""

    def __init__(self, clock: Callable[[], float], rests: bool) -> None:
        """A node that `rests` stays localised without scans."""
        self._clock, self._rests = clock, rests
        self.restart()

    def restart(self) -> None:
        self._found = self._good = False
        self._scanned = 0.0

    def follow(self, localised: bool, complete: bool = True) -> None:
        """Note whether a scan has a pose, and whether all that depends on the pose could be sent."""
        if localised or not self._rests:
            self._good, self._scanned = localised and complete, self._clock()
            self._found |= self._good

    @property
    def word(self) -> str:
        if self._good and (self._rests or self._clock() - self._scanned < SILENCE):
            return LOCALISED
        return LOST if self._found else SEARCHING
