"""Any recording that can be a SOURCE."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ..clouds.scan import Scan
from ..clouds.trajectory import Trajectory
from .bags import Bag
from .helipr import HeliprScans, sensor_folders


class Scans(Protocol):
    """The scans of one LiDAR, read anew on each pass."""

    @property
    def topic(self) -> str: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Scan]: ...

    def poses(self, source: str | None = None) -> Trajectory:
        """Return the poses of a topic or a file, or the only ones that the recording has."""

    def files(self, *poses: str) -> list[Path]:
        """Return every file that the scans, and the named poses, are read from."""


def open_scans(path: str | Path, topic: str | None = None) -> Scans:
    """Open a bag or a HeLiPR sequence. `topic` names the cloud topic or the sensor, if there are several."""
    return HeliprScans(Path(path), topic) if sensor_folders(Path(path)) else Bag(path).scans(topic)
