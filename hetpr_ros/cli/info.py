"""`hetpr info`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..kernels import Array
from ..maps.container import VERSION, is_map
from ..maps.place_map import Map
from ..settings import Settings
from ..sources.bags import Bag
from ..sources.cloud_files import cloud_files, read_cloud
from ..sources.helipr import HeliprScans, sensor_folders
from ..sources.messages import CLOUD_TYPES
from ..sources.recordings import Scans


def run(arguments: Namespace) -> None:
    path = arguments.path
    if path.suffix == ".hetpr" or is_map(path):
        lines = _map(Map(path))
    elif folders := sensor_folders(path):
        lines = _helipr(folders)
    elif files := cloud_files(path):
        lines = _clouds(files)
    else:
        lines = _bag(Bag(path))
    for line in lines:
        print(line)


def _map(site: Map) -> Iterator[str]:
    yield f"map, format {VERSION}, {site.path.stat().st_size / 1e6:.1f} MB"
    origin = f"a drive of {site.along[-1]:.0f} m" if site.header["aggregate"] else "one cloud"
    yield f"{len(site)} places from {origin}"
    yield _extent(site.positions)
    tilt = np.degrees(np.arccos(site.up[2].clip(-1, 1)))
    yield f"z axis {tilt:.0f} degrees from up; {'indoor' if site.scale < 1 else 'outdoor'} scale"
    defaults, settings = Settings().flat(), site.header["settings"]
    changed = [f"{name} {value}" for name, value in settings.items() if value != defaults.get(name)]
    yield f"built with {', '.join(changed) or 'default settings'}"


def _clouds(files: list[Path]) -> Iterator[str]:
    if len(files) > 1:
        yield f"{len(files)} clouds; the first is {files[0].name}"
    points = read_cloud(files[0])
    yield f"{len(points)} valid points"
    if len(points):
        yield _extent(points[:, :3])


def _bag(bag: Bag) -> Iterator[str]:
    yield f"ROS {1 if bag.ros1 else 2} bag, {bag.seconds:.1f} s"
    clouds = bag.topics_of(CLOUD_TYPES)
    for name, topic in bag.topics.items():
        yield f"{name}: {topic.count} x {topic.msgtype}"
        if name in clouds:
            yield from _first_scan(bag.scans(name))
    if not clouds:
        try:
            bag.scans()
        except HetprError as error:
            yield str(error)


def _helipr(folders: list[Path]) -> Iterator[str]:
    yield "HeLiPR sequence"
    for scans in map(HeliprScans, folders):
        yield f"{scans.topic}: {len(scans)} scans"
        yield from _first_scan(scans)


def _first_scan(scans: Scans) -> Iterator[str]:
    scan = next(iter(scans))
    points, seconds = scan.timed_points()
    yield f"  first cloud: {len(points)} valid points of {scan.records.size}, frame {scan.frame_id}"
    yield f"  fields: {' '.join(scan.fields)}{'; Livox' if scan.livox else ''}"
    yield "  no point times" if seconds is None else f"  point times span {np.ptp(seconds) * 1e3:.1f} ms"


def _extent(positions: Array) -> str:
    spans = zip("xyz", positions.min(axis=0), positions.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in spans)
