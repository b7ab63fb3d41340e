"""What every builder does to put a map on disk."""

import logging
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import rigid
from ..maps.container import Reader, Writer, is_map
from ..maps.indexes import write_index
from ..maps.layout import Layout, Poses
from ..maps.map import FUSED_VOXEL, Map
from ..maps.packing import CloudWriter, Packed
from ..methods import create_method
from ..methods.base import Method
from ..settings import LEARNED, Settings
from ..support.files import atomic_write, sole_writer
from ..support.kernels import Array
from .findings import Findings
from .map_check import check_map
from .survey import find_scale, find_up

log = logging.getLogger(__name__)

STORED_STEP = 0.1  # of a voxel, to which stored points are rounded
MOST_PLACES = 500_000
WIDEST = 1_000_000.0  # metres across


def check_size(places: float, across: float) -> None:
    """Refuse a map beyond the stated limits."""
    if places > MOST_PLACES:
        raise HetprError(
            f"the map would have {places:,.0f} places, and the limit is {MOST_PLACES:,}; "
            "raise --spacing, or make a map of each district"
        )
    if across > WIDEST:
        raise HetprError(
            f"the map would be {across / 1e3:,.0f} km across, and the limit is {WIDEST / 1e3:,.0f} km; "
            "give all points and poses in metres and in one frame, or make a map of each district"
        )


def check_drive(poses: Trajectory, frames: int, spacing: float) -> None:
    """Refuse a drive that is sure to exceed the limits, before any of it is read."""
    positions = poses.rows[:, :3]
    length = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
    check_size(min(frames, length / spacing) if spacing else frames, np.ptp(positions, axis=0).max())


def check_replaceable(path: Path, onto: Map | None = None, overwrite: bool = False) -> None:
    """Refuse to write over a file that is no map, or over drives that the new map does not hold."""
    if path.is_file() and path.suffix != ".hetpr" and path.stat().st_size and not is_map(path):
        raise HetprError(f"{path} exists and is not a map; write to another file")
    try:
        old = Map(path)
    except HetprError:  # there is none, or it is damaged
        return
    if onto is not None and same_file(onto.path, path):
        if onto.header["id"] != old.header["id"]:
            raise HetprError(f"{path} was replaced while this drive was being added; add it again")
    elif not overwrite and len(old.drives) > 1:
        raise HetprError(
            f"{path} holds {len(old.drives)} drives, which would be lost; add --append to keep them, "
            "or --overwrite (in Python, overwrite=True) to replace them"
        )


def fused_voxel(settings: Settings) -> float:
    return FUSED_VOXEL * settings.voxel


class Draft:
    """A map being written. Its clouds and images go straight to the file, and its `layout` follows them."""

    def __init__(self, file: IO[bytes], settings: Settings) -> None:
        self.settings, self.writer, self._file = settings, Writer(file), file
        self.header: dict[str, Any] = {"id": uuid.uuid4().hex, "settings": settings.flat(), "drives": []}
        self.clouds = CloudWriter(self.writer, "places", STORED_STEP * settings.voxel)
        self.layout: Layout | None = None
        self.findings = Findings()  # of the newest drive
        self.since = 0.0  # the metre of path at which that starts
        self._patches = CloudWriter(self.writer, "patches", STORED_STEP * settings.voxel)
        self._radii: list[float] = []
        self._patch_poses: list[Array] = []
        self._spans: list[tuple[float, float]] = []

    def add_patch(self, origin: Array, points: Array, first: float = 0.0, last: float = 0.0) -> None:
        """Store fused points, relative to `origin`, that were seen between two distances along the path."""
        self.store_patch(*self.packed_patch(points), rigid(np.eye(3), origin), first, last)

    def packed_patch(self, points: Array) -> tuple[Packed, float]:
        """Do the slow part of adding a patch, which any thread may. Return the block and its radius."""
        squares = np.einsum("ij,ij->i", points[:, :3], points[:, :3])
        return self._patches.pack(points), float(np.sqrt(squares.max(initial=0)))

    def store_patch(self, packed: Packed, radius: float, pose: Array, first: float, last: float) -> None:
        self._patches.store(packed)
        self._radii.append(radius)
        self._patch_poses.append(pose)
        self._spans.append((first, last))

    def copy_patch(self, source: Map, patch: int, points: Array | None = None) -> None:
        """Store another map's patch as it is, or with other points."""
        packed = source.patch_points.packed(patch) if points is None else None
        if packed:
            block = packed, source.patch_radii[patch]
        else:
            block = self.packed_patch(source.patch_points[patch] if points is None else points)
        self.store_patch(*block, source.layout.patch_poses[patch], *source.layout.spans[patch])

    def add_image(self, packed: Array) -> None:
        self.writer.append("ranges/packed", packed)

    def add_drive(self, scans: int, findings: Findings) -> None:
        self.header["drives"].append({"scans": scans})
        self.findings |= findings

    def layout_of(self, places: Poses, frames: Poses, ranged: Array) -> Layout:
        """Return the layout of the patches as they were stored."""
        spans = np.array(self._spans)
        return Layout(places, frames, ranged, np.array(self._patch_poses), spans, 0 * spans, np.empty((0, 2)))

    def close(self, stamps_ns: Array, poses: Array, along: Array, route: Array) -> None:
        """Lay out a map that has no scans: its places, and the positions that it covers."""
        places = Poses(stamps_ns, poses, along)
        self.layout = Layout.bare(places, route, np.array(self._patch_poses), np.array(self._spans))

    def finish(self, path: Path, method: Method | None) -> Map:
        """Survey the map and describe it for a method. It is whole once its header is written again."""
        assert self.layout
        check_size(len(self.layout.places), np.ptp(self.layout.frames.positions, axis=0).max())
        self.clouds.close()
        self._patches.close()
        self.layout.write(self.writer, np.array(self._radii))
        lidar_map = self._opened(path, {})
        if "up" not in self.header:
            self.header["up"] = lidar_map.header["up"] = find_up(lidar_map, self.settings).tolist()
        lidar_map.header["scale"] = find_scale(lidar_map, self.settings)
        if method:
            write_index(self.writer, lidar_map, method)
        return self._opened(path, lidar_map.header)

    def _opened(self, path: Path, more: dict[str, Any]) -> Map:
        self.writer.finish(self.header)
        lidar_map = Map(path, Reader(self._file, str(path)))
        lidar_map.header.update(more)
        return lidar_map


@contextmanager
def scratch_draft(path: Path, settings: Settings) -> Iterator[Draft]:
    """Yield a draft in a nameless file beside `path`, for a drive whose place in the map is not known yet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=path.parent) as file:
        yield Draft(file, settings)


@contextmanager
def new_map(
    path: Path,
    settings: Settings,
    onto: Map | None = None,
    overwrite: bool = False,
    keep_failed: bool = False,
) -> Iterator[Draft]:
    """Yield a draft to fill; then survey it, describe it, check it, and put it at `path`.

    `onto` is the map whose drives and weights it takes over.
    """
    check_replaceable(path, onto, overwrite)
    method = create_method(settings)
    method.equip(onto.reader.series(f"{method.name}/") if onto else {})  # fail now, if weights are lacking
    with ExitStack() as held, atomic_write(path) as file:
        draft = Draft(file, settings)
        yield draft
        refuse(draft.findings, keep_failed)
        if onto is not None and settings.method != LEARNED:  # the map may hold the only copy of its weights
            for name, series in onto.reader.series(f"{LEARNED}/").items():
                draft.writer.append(f"{LEARNED}/{name}", series[0])
        lidar_map = draft.finish(path, method)
        if drives := lidar_map.header["drives"]:
            findings = draft.findings | check_map(lidar_map, draft.since)
            refuse(findings, keep_failed)
            drives[-1] |= findings.figures | {"fault": findings.fault}
            lidar_map.header["weak"] = draft.header.get("weak", []) + findings.weak
            if findings.fault:
                log.warning("kept a map that fails its self-check: %s", findings.fault)
        draft.writer.finish(lidar_map.header)
        if onto is None or not same_file(
            onto.path, path
        ):  # whoever extends a map has held it since reading it
            held.enter_context(sole_writer(path))
        check_replaceable(path, onto, overwrite)


def refuse(findings: Findings, keep_failed: bool) -> None:
    if findings.fault and not keep_failed:
        raise HetprError(f"{findings.fault} (--keep-failed writes the map all the same)")


def same_file(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()
