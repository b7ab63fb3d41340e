"""Any recording that can be a SOURCE."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..scans.scan import Scan
from .clouds.cloud_files import cloud_files
from .clouds.scan_folders import FolderScans
from .clouds.scan_names import scan_folder
from .helipr import HeliprScans, sensor_folders
from .hints import Hints


class Scans(Protocol):
    """The scans of one LiDAR, read anew on each pass."""

    @property
    def topic(self) -> str: ...
    @property
    def frame_id(self) -> str: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Scan]: ...

    def poses(self, source: str | None = None) -> Trajectory:
        """Return the poses of a topic or a file, or the only ones that the recording has."""

    def files(self, *poses: str) -> list[Path]:
        """Return every file that the scans, and the named poses, are read from."""


def open_scans(path: str | Path, topic: str | None = None, **hints: Any) -> Scans:
    """Open a bag, a HeLiPR sequence or a folder of scans.

    `topic` names the cloud topic or the sensor, if there are several. `hints` are the fields of `Hints`.
    """
    path, said = Path(path), Hints(**hints)
    if sensor_folders(path):
        return HeliprScans(path, topic, said)
    if path.is_dir() and (scan_folder(path) or cloud_files(path)):
        folder = scan_folder(path) or path
        if topic and topic.lower().strip("/") not in str(folder.absolute()).lower():
            raise HetprError(f"{folder} holds the scans of one LiDAR, and has no {topic}; name no topic")
        return FolderScans(folder, said)
    from .bags.bag import Bag

    return Bag(path, said).scans(topic)
