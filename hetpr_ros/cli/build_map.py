"""`hetpr build-map`."""

from argparse import Namespace
from pathlib import Path

from ..maps.from_cloud import build_map_from_cloud
from ..maps.from_drive import build_map
from ..progress import progress
from ..sources.cloud_files import cloud_files, read_cloud
from ..sources.pose_files import read_tum
from ..sources.recordings import open_scans
from .arguments import settings_of
from .inputs import poses_for


def run(arguments: Namespace) -> None:
    settings = settings_of(arguments)
    if tiles := cloud_files(arguments.source):
        poses = read_tum(Path(arguments.poses)) if arguments.poses else None
        clouds = map(read_cloud, progress(tiles, "reading tiles"))
        site = build_map_from_cloud(clouds, arguments.output, settings, poses, arguments.spacing)
    else:
        scans = open_scans(arguments.source, arguments.topic)
        poses = poses_for(scans, arguments.poses)
        site = build_map(scans, poses, arguments.output, settings, arguments.spacing)
    along = f" along {poses.name}" if poses else ""
    print(f"wrote {site.path}: {len(site)} places{along}, {site.path.stat().st_size / 1e6:.1f} MB")
