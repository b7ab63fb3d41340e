"""Whatever a map can be built from: a drive, or a cloud that is in the map's frame already."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from .clouds.cloud_files import is_bare, read_pieces
from .clouds.dumps import GLIM_FILES, GLIM_POSES, HDL_FILES, dumped, glim_submap
from .clouds.scan_folders import NoPosesError
from .clouds.tiles import find_tiles, may_be_tiles
from .hints import Hints
from .motions import Motions
from .poses.pose_files import read_poses
from .recordings import Scans, open_recording


@dataclass(frozen=True)
class CloudSource:
    clouds: Iterator[Array]  # read piece by piece
    poses: Trajectory | None  # the path of the sensor that made them, if it is known


@dataclass(frozen=True)
class DriveSource:
    scans: Scans
    poses: Trajectory  # the LiDAR's


def open_source(
    path: Path, topic: str | None, poses: str | None, hints: Hints, settings: Settings | None = None
) -> CloudSource | DriveSource:
    """Open the SOURCE of `build-map`, with its `--topic`, its `--poses` and its hints."""
    source: CloudSource | DriveSource
    if submaps := dumped(path, GLIM_FILES):
        own = str(path / GLIM_POSES) if (path / GLIM_POSES).is_file() else None
        clouds = map(glim_submap, progress(submaps, "reading submaps"))
        source = _cloud(path, clouds, topic, poses or own, hints)
    elif not dumped(path, HDL_FILES) and (tiles := find_tiles(path, hints)):
        layout = hints.use("layout") if any(map(is_bare, tiles)) else None
        pieces = (piece for tile in tiles for piece in read_pieces(tile, layout))
        source = _cloud(path, progress(pieces, "reading the cloud"), topic, poses, hints)
    else:
        try:
            scans = open_recording(path, topic, hints)
            source = DriveSource(scans, Motions(scans, settings).poses(poses))
        except NoPosesError as error:
            if hints.clouds or not may_be_tiles(path):
                raise
            raise HetprError(
                f"{error}; if the clouds are pieces of one map, give `--clouds tiles`"
            ) from error
    hints.refuse_unused()
    return source


def _cloud(
    path: Path, clouds: Iterator[Array], topic: str | None, poses: str | None, hints: Hints
) -> CloudSource:
    if topic:
        raise HetprError(f"{path} is a cloud in the map's frame, and has no {topic}; leave out --topic")
    if hints.clouds == "tiles":
        hints.use("clouds")
    if poses and hints.pose_frame == "lidar":
        hints.use("pose_frame")
    return CloudSource(clouds, read_poses(Path(poses), hints) if poses else None)
