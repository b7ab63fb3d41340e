"""Writing a map out for other tools."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import to_rows
from ..geometry.transforms import rigid
from ..maps.container import is_map
from ..maps.layout import NO_STAMP, Poses
from ..maps.map import Map
from ..motion.matching import Target
from ..support.files import atomic_write
from ..support.kernels import Array
from ..support.progress import progress

log = logging.getLogger(__name__)

CLOUD_SUFFIXES = (".pcd", ".ply", ".laz", ".las")
OVERLAPPING_PATCHES = 4  # before each, whose points it does not repeat
REPEATED = 0.5  # voxels within which a point repeats another
FLOAT32_WITHIN = 16_000.0  # m from the origin, where 4-byte coordinates still step by a millimetre
COUNT_DIGITS = 12  # room in a header for the count of points, which is known only at the end
LAS_STEP = 0.001  # m
_HEADERS = {
    ".pcd": "VERSION 0.7\nFIELDS x y z\nSIZE {size} {size} {size}\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {count}\n"
    "HEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n",
    ".ply": "ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
    "property {kind} x\nproperty {kind} y\nproperty {kind} z\nend_header\n",
}


def output(path: str | Path, text: bool = False) -> AbstractContextManager[IO[Any]]:
    """Return the file to export to, which must not be a map."""
    if is_map(Path(path)):
        raise HetprError(f"{path} is a map; export to another file")
    return atomic_write(Path(path), text)


def export_poses(lidar_map: Map, path: str | Path, drive: int | None = None) -> None:
    """Write the pose of every scan as a TUM file, drive after drive, or of one drive, counted from 1."""
    poses, counts = lidar_map.layout.frames, [each["scans"] for each in lidar_map.drives]
    if drive is not None:
        if not 1 <= drive <= len(counts):
            raise HetprError(f"{lidar_map.path} has {len(counts)} drives; give one of them, counted from 1")
        poses = poses[sum(counts[: drive - 1]) : sum(counts[:drive])]
    if (unknown := poses.stamps_ns == NO_STAMP).any():
        poses = _places_among(lidar_map, poses[unknown]) + poses[~unknown]
        if not len(poses):
            raise HetprError(
                f"{lidar_map.path} was made from one cloud, without poses; export something else"
            )
        log.warning(
            "%s does not hold the pose of every scan, so its places stand in for some", lidar_map.path
        )
    with output(path, text=True) as file:
        for stamp, row in zip(poses.stamps_ns.tolist(), to_rows(poses.poses).tolist(), strict=True):
            print(f"{stamp // 10**9}.{stamp % 10**9:09d}", *(f"{value:.7f}" for value in row), file=file)


def _places_among(lidar_map: Map, frames: Poses) -> Poses:
    places = lidar_map.layout.places
    with_poses = np.isin(places.stamps_ns, lidar_map.layout.frames.stamps_ns)
    return places[np.isin(places.along, frames.along) & ~with_poses & (places.stamps_ns != NO_STAMP)]


def export_cloud(lidar_map: Map, path: str | Path) -> None:
    """Write the map's surfaces as one cloud, in the format that the file's suffix names."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in CLOUD_SUFFIXES:
        raise HetprError(f"{path} names no format of clouds; end it in {', '.join(CLOUD_SUFFIXES)}")
    with output(path) as file:
        if suffix in _HEADERS:
            _write_rows(file, lidar_map, _HEADERS[suffix])
        else:
            _write_las(file, lidar_map, compressed=suffix == ".laz")


def _write_rows(file: IO[bytes], lidar_map: Map, header: str) -> None:
    size, kind = (4, "float") if np.abs(lidar_map.route).max() < FLOAT32_WITHIN else (8, "double")

    def start(count: int) -> None:
        file.seek(0)
        file.write(header.format(size=size, kind=kind, count=f"{count:0{COUNT_DIGITS}d}").encode())

    start(0)
    start(sum(file.write(points.astype(f"<f{size}").data) for points in _surfaces(lidar_map)) // (3 * size))


def _write_las(file: IO[bytes], lidar_map: Map, compressed: bool) -> None:
    import laspy

    header = laspy.LasHeader(version="1.2", point_format=0)
    header.scales, header.offsets = np.full(3, LAS_STEP), lidar_map.route.mean(axis=0).round()
    with laspy.open(file, "w", header=header, do_compress=compressed, closefd=False) as writer:
        for points in _surfaces(lidar_map):
            record = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
            record.x, record.y, record.z = points.T
            writer.write_points(record)


def _surfaces(lidar_map: Map) -> Iterator[Array]:
    """Yield each patch's points in the map's frame, less those that the patches just before it hold too."""
    recent: deque[Target] = deque(maxlen=OVERLAPPING_PATCHES if lidar_map.header["aggregate"] else 0)
    for origin, points, *_ in progress(lidar_map.patches(), "writing the cloud", len(lidar_map.patch_radii)):
        pose = rigid(np.eye(3), origin)
        for earlier in recent:
            points = points[~earlier.near(points, pose, REPEATED * lidar_map.voxel)]
        if len(points):
            recent.append(Target(points, pose, lidar_map.voxel))
            yield points[:, :3] + origin
