"""Whatever a map can be built from: a drive, or a cloud that is in the map's frame already."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from .clouds.cloud_files import read_cloud
from .clouds.tiles import find_tiles, may_be_tiles
from .hints import Hints
from .motions import Motions
from .poses.pose_files import read_poses
from .recordings import Scans, open_scans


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
    if tiles := find_tiles(path, hints):
        clouds = (read_cloud(tile, hints.layout) for tile in progress(tiles, "reading tiles"))
        return CloudSource(clouds, read_poses(Path(poses), hints) if poses else None)
    try:
        scans = open_scans(path, topic, **asdict(hints))
        return DriveSource(scans, Motions(scans, settings).poses(poses))
    except HetprError as error:
        if poses or hints.clouds or "--clouds" in str(error) or not may_be_tiles(path):
            raise
        raise HetprError(f"{error}; if the clouds are pieces of one map, give `--clouds tiles`") from error
