"""The map in use, which may be replaced on disk or exchanged for another while the node runs."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path

from ..localization.localizer import Localizer
from ..maps.map import Map

SETTLED = 1.0  # seconds for which a changed file must stay as it is, as a copy may be under way


class MapWatch:
    """Opening a map can take long, so all but the first are opened on `chores`."""

    def __init__(self, path: str, make: Callable[[Map], Localizer], chores: Executor) -> None:
        self.path, self._make, self._chores = Path(path).expanduser(), make, chores
        self._opened = self._seen = self._version()
        self._since = 0.0
        self._opening: Future[Localizer] | None = None
        self.localizer: Localizer | None = self._open(self.path)  # none while another map is being opened

    def change(self, path: str) -> None:
        """Leave the map in use for another. A file that is no map is refused, and nothing changes."""
        Map(Path(path).expanduser(), mapped=False)
        self.path, self.localizer = Path(path).expanduser(), None
        self._begin()

    def refresh(self) -> bool:
        """Return whether a new localiser has just taken over, or raise why it could not be made."""
        if self._opening and self._opening.done():
            opening, self._opening = self._opening, None
            self.localizer = opening.result()
            return True
        if (version := self._version()) != self._seen:
            self._seen, self._since = version, time.monotonic()
        if version != self._opened and time.monotonic() - self._since > SETTLED:
            self._begin()
        return False

    def _begin(self) -> None:
        if self._opening:
            self._opening.cancel()
        self._opened, self._opening = self._version(), self._chores.submit(self._open, self.path)

    def _open(self, path: Path) -> Localizer:
        localizer = self._make(Map(path, mapped=False))
        localizer.warm_up()
        return localizer

    def _version(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns
