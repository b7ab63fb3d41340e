"""`hetpr info`."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..maps.container import is_map
from ..maps.map import Map
from ..scans.scan import Scan
from ..sources.bags.bag import Bag
from ..sources.bags.messages import CLOUD_TYPES, decode_scan
from ..sources.clouds.cloud_files import cloud_files, read_pieces
from ..sources.clouds.dumps import GLIM_FILES, HDL_FILES, HdlScans, dumped, glim_submap
from ..sources.clouds.scan_folders import FolderScans
from ..sources.clouds.scan_names import scan_folder
from ..sources.clouds.tiles import find_tiles
from ..sources.helipr import HeliprScans, sensor_folders
from ..sources.hints import Hints
from ..support.kernels import Array
from .arguments import hints_of
from .info_map import describe_map, extent

CLOCK_SLACK_NS = 10**9  # between a message's header stamp and when it was recorded


def run(arguments: Namespace) -> None:
    path, hints = arguments.path, Hints(**hints_of(arguments))
    if path.suffix == ".hetpr" or is_map(path):
        lines = describe_map(Map(path))
    elif folders := sensor_folders(path):
        lines = _helipr(folders)
    elif keyframes := dumped(path, HDL_FILES):
        lines = chain(
            [f"hdl_graph_slam dump: {len(keyframes)} keyframes"],
            _first_scan(next(iter(HdlScans(keyframes, hints)))),
        )
    elif submaps := dumped(path, GLIM_FILES):
        lines = chain([f"GLIM dump: {len(submaps)} submaps"], _points(map(glim_submap, submaps)))
    elif files := find_tiles(path, hints):
        lines = _clouds(files, hints)
    elif scan_folder(path) or cloud_files(path):
        lines = _folder(FolderScans(scan_folder(path) or path, hints))
    else:
        lines = _bag(Bag(path))
    for line in lines:
        print(line)


def _clouds(files: list[Path], hints: Hints) -> Iterator[str]:
    if len(files) > 1:
        yield f"{len(files)} clouds, taken as tiles of one map; the first is {files[0].name}"
    yield from _points(read_pieces(files[0], hints.layout))


def _points(pieces: Iterator[Array]) -> Iterator[str]:
    count, corners = 0, []
    for points in filter(len, pieces):
        count += len(points)
        corners += [points[:, :3].min(axis=0), points[:, :3].max(axis=0)]
    yield f"{count} valid points"
    if count:
        yield extent(np.array(corners))


def _folder(scans: FolderScans) -> Iterator[str]:
    yield f"{scans.topic}: {len(scans)} scans, {'with' if scans.stamped else 'without'} stamps"
    yield from _first_scan(next(iter(scans)))
    yield f"poses in {scans.default_poses}" if scans.default_poses else "no pose file comes with them"


def _bag(bag: Bag) -> Iterator[str]:
    files = f", {len(bag.files)} files" if len(bag.files) > 1 else ""
    yield f"ROS {1 if bag.ros1 else 2} bag, {bag.seconds:.1f} s{files}"
    clouds = bag.topics_of(CLOUD_TYPES)
    for name, topic in bag.topics.items():
        yield f"{name}: {topic.count} x {topic.msgtype.replace('/msg/', '/') if bag.ros1 else topic.msgtype}"
        if name in clouds:
            record_ns, _, msgtype, data = next(bag.records(name))
            yield from _first_scan(scan := decode_scan(data, msgtype, bag.ros1))
            if abs(lead_ns := scan.stamp_ns - record_ns) > CLOCK_SLACK_NS:
                yield f"  header stamps are {lead_ns / 1e9:+.1f} s from the record time"
    if not clouds:
        try:
            bag.scans()
        except HetprError as error:
            yield str(error)


def _helipr(folders: list[Path]) -> Iterator[str]:
    yield "HeLiPR sequence"
    for scans in map(HeliprScans, folders):
        yield f"{scans.topic}: {len(scans)} scans"
        yield from _first_scan(next(iter(scans)))


def _first_scan(scan: Scan) -> Iterator[str]:
    valid, (points, seconds) = len(scan.valid_points()), scan.timed_points()
    frame = f", frame {scan.frame_id}" if scan.frame_id else ""
    yield f"  first cloud: {valid} valid points of {scan.records.size}{frame}"
    if valid > len(points):
        yield f"  {valid - len(points)} of them are noise or empty returns, and are left out"
    yield f"  fields: {' '.join(scan.fields)}{'; Livox' if scan.livox else ''}"
    yield "  no point times" if seconds is None else f"  point times span {np.ptp(seconds) * 1e3:.1f} ms"
