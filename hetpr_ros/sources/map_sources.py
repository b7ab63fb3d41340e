"""Whatever a map can be built from: a drive, or a cloud that is in the map's frame already."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..node_options import BUILTIN, NO_ODOMETRY
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from .clouds.cloud_files import is_bare, read_pieces
from .clouds.dumps import GLIM_FILES, GLIM_POSES, HDL_FILES, dumped, glim_submap
from .clouds.scan_folders import FolderScans
from .clouds.tiles import find_tiles
from .hints import Hints
from .motions import Motions
from .poses.pose_files import read_poses
from .recordings import Scans, open_recording

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CloudSource:
    clouds: Iterator[Array]  # read piece by piece
    poses: Trajectory | None  # the path of the sensor that made them, if it is known


@dataclass(frozen=True)
class DriveSource:
    scans: Scans
    poses: Trajectory | None  # the LiDAR's; nothing if only the scans can tell them
    drifting: bool = False  # whether they are odometry, whose loops are still to be closed


def open_source(
    path: Path,
    topic: str | None,
    poses: str | None,
    hints: Hints,
    settings: Settings | None = None,
    odometry: str | None = None,
) -> CloudSource | DriveSource:
    """Open the SOURCE of `build-map`, with its `--topic`, its `--poses` or `--odometry`, and its hints."""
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
        source = _drive(open_recording(path, topic, hints), poses, odometry, settings)
    if odometry and isinstance(source, CloudSource):
        raise HetprError(f"{path} is a cloud in the map's frame, which has no motion; leave out --odometry")
    hints.refuse_unused()
    return source


def _drive(scans: Scans, poses: str | None, odometry: str | None, settings: Settings | None) -> DriveSource:
    motions = Motions(scans, settings)
    if odometry == NO_ODOMETRY:
        raise HetprError("a map needs the LiDAR's motion; give --odometry a topic, a file, tf or builtin")
    if BUILTIN in (poses, odometry):
        return DriveSource(scans, None, drifting=True)
    if odometry:
        return DriveSource(scans, motions.poses(odometry, "odom"), drifting=True)
    if poses is None and isinstance(scans, FolderScans) and not scans.default_poses:
        scans.check_unposed(lambda: motions.steps.longest)
        log.warning("no pose file comes with the scans, so `--odometry builtin` follows their motion")
        return DriveSource(scans, None, drifting=True)
    if poses is None and scans.lacks_poses and not motions.in_tf("map"):
        found = motions.in_tf("odom")
        return DriveSource(scans, found if found and motions.spanned_by(found) else None, drifting=True)
    return DriveSource(scans, motions.poses(poses))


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
