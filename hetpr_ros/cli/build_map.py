"""`hetpr build-map`."""

from argparse import Namespace
from pathlib import Path

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..mapping.from_cloud import build_map_from_cloud
from ..mapping.from_drive import build_map
from ..mapping.merge import extend_map
from ..mapping.writing import check_replaceable
from ..maps.map import Map
from ..sources.clouds.cloud_files import read_cloud
from ..sources.clouds.tiles import find_tiles, may_be_tiles
from ..sources.hints import Hints
from ..sources.motions import Motions
from ..sources.poses.pose_files import read_poses
from ..sources.recordings import Scans, open_scans
from ..support.progress import progress
from .arguments import hints_of, settings_of


def run(arguments: Namespace) -> None:
    if arguments.aligned and not arguments.append:
        raise HetprError("--aligned is about a drive that is added to a map; add --append")
    if arguments.overwrite and arguments.append:
        raise HetprError("--append keeps the map's drives and --overwrite drops them; give one of the two")
    if not arguments.append:
        check_replaceable(arguments.output, overwrite=arguments.overwrite)
    stored = Map(arguments.output).settings if arguments.append else None
    settings, hints = settings_of(arguments, stored), Hints(**hints_of(arguments))
    poses: Trajectory | None
    if arguments.append:
        scans, poses = _drive(arguments, hints)
        lidar_map = extend_map(arguments.output, scans, poses, settings, arguments.spacing, arguments.aligned)
    elif tiles := find_tiles(arguments.source, hints):
        poses = read_poses(Path(arguments.poses), hints) if arguments.poses else None
        clouds = (read_cloud(tile, hints.layout) for tile in progress(tiles, "reading tiles"))
        lidar_map = build_map_from_cloud(
            clouds, arguments.output, settings, poses, arguments.spacing, overwrite=arguments.overwrite
        )
    else:
        scans, poses = _drive(arguments, hints)
        lidar_map = build_map(
            scans, poses, arguments.output, settings, arguments.spacing, overwrite=arguments.overwrite
        )
    along = f" along {poses.name}" if poses else ""
    megabytes = lidar_map.path.stat().st_size / 1e6
    print(f"wrote {lidar_map.path}: {len(lidar_map)} places{along}, {megabytes:.1f} MB")


def _drive(arguments: Namespace, hints: Hints) -> tuple[Scans, Trajectory]:
    try:
        scans = open_scans(arguments.source, arguments.topic, **hints_of(arguments))
        return scans, Motions(scans).poses(arguments.poses)
    except HetprError as error:
        if hints.clouds or "--clouds" in str(error) or not may_be_tiles(arguments.source):
            raise
        raise HetprError(f"{error}; if the clouds are pieces of one map, give `--clouds tiles`") from error
