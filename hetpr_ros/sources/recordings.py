"""Any recording that can be a SOURCE."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import HetprError
from .clouds.cloud_files import cloud_files
from .clouds.dumps import GLIM_FILES, HDL_FILES, HdlScans, dumped
from .clouds.scan_folders import FolderScans
from .clouds.scan_names import scan_folder
from .helipr import HeliprScans, sensor_folders
from .hints import Hints
from .scans import Scans as Scans


def open_scans(path: str | Path, topic: str | Sequence[str] | None = None, **hints: Any) -> Scans:
    """Open a bag, a HeLiPR sequence or a folder of scans.

    `topic` names the cloud topic or the sensor, if there are several. The LiDARs of several topics are
    merged. `hints` are the fields of `Hints`.
    """
    return open_recording(
        Path(path), topic if isinstance(topic, str | None) else ",".join(topic), Hints(**hints)
    )


def open_recording(path: Path, topic: str | None, hints: Hints) -> Scans:
    if sensor_folders(path):
        return HeliprScans(path, topic, hints)
    if keyframes := dumped(path, HDL_FILES):
        if topic:
            raise HetprError(f"{path} holds the keyframes of one LiDAR, and has no {topic}; name no topic")
        return HdlScans(keyframes, hints)
    if dumped(path, GLIM_FILES):
        raise HetprError(f"{path} holds GLIM's submaps, not scans; give it to build-map, or give the bag")
    if path.is_dir() and (scan_folder(path) or cloud_files(path)):
        folder = scan_folder(path) or path
        if topic and topic.lower().strip("/") not in str(folder.absolute()).lower():
            raise HetprError(f"{folder} holds the scans of one LiDAR, and has no {topic}; name no topic")
        return FolderScans(folder, hints)
    from .bags.bag import Bag

    return Bag(path, hints).scans(topic)
