"""A map file that may be replaced while the node runs."""

import time
from pathlib import Path

from ..maps.map import Map
from ..recognizer import Recognizer
from ..settings import Settings

SETTLED = 1.0  # seconds for which a changed file must stay as it is, as a copy may be under way


class MapWatch:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self._settings = path, settings
        self._opened = self._seen = self._version()
        self._since = 0.0

    def open(self) -> Recognizer:
        self._opened = self._version()
        recognizer = Recognizer(Map(self.path, mapped=False), self._settings)
        recognizer.warm_up()
        return recognizer

    def replaced(self) -> bool:
        """Return whether another file lies at the path than the one last opened, and has settled."""
        if (version := self._version()) != self._seen:
            self._seen, self._since = version, time.monotonic()
        return version != self._opened and time.monotonic() - self._since > SETTLED

    def _version(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns
