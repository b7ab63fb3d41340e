"""What every builder does to put a map on disk."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..maps.container import Reader, Writer, is_map
from ..maps.indexes import write_index
from ..maps.map import Map
from ..maps.packing import CloudWriter
from ..methods import create_method
from ..settings import LEARNED, Settings
from ..support.files import atomic_write, sole_writer
from ..support.kernels import Array
from ..support.progress import progress
from .survey import find_scale, find_up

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
    if onto is not None and onto.header["id"] != old.header["id"]:
        raise HetprError(f"{path} was replaced while this drive was being added; add it again")
    if onto is None and not overwrite and old.drive_count > 1:
        raise HetprError(
            f"{path} holds {old.drive_count} drives, which would be lost; add --append to keep them, "
            "or --overwrite (in Python, overwrite=True) to replace them"
        )


def fused_voxel(settings: Settings) -> float:
    """Return the voxel size of fused surfaces: coarser than a single cloud's, as they have no gaps."""
    return 1.5 * settings.voxel


class Draft:
    """A map being written."""

    def __init__(self, writer: Writer, settings: Settings, onto: Map | None) -> None:
        step = STORED_STEP * settings.voxel
        self.header: dict[str, Any] = {}
        self.clouds = CloudWriter(writer, "places", 0.0 if settings.needs.unrounded else step)
        self._writer, self._onto = writer, onto
        self._patches = CloudWriter(writer, "patches", step)
        self._bounds: list[list[float]] = []
        if onto is not None:
            for cloud in progress(onto.stored_clouds(), "copying the map", len(onto)):
                self.clouds.append(cloud)
            for patch in onto.patches():
                self.add_patch(*patch)

    def add_patch(self, origin: Array, points: Array, first: float = 0.0, last: float = 0.0) -> None:
        """Store fused points, relative to `origin`, that were seen between two distances along the path."""
        self._patches.append(points)
        self._bounds.append([*origin, np.linalg.norm(points[:, :3], axis=1).max(initial=0), first, last])

    def close(self, stamps_ns: Array, poses: Array, along: Array, route: Array) -> None:
        """Store the places, and the position of every frame."""
        if (old := self._onto) is not None:
            pairs = (old.stamps_ns, stamps_ns), (old.poses, poses), (old.along, along), (old.route, route)
            stamps_ns, poses, along, route = map(np.concatenate, pairs)
            self.header |= {name: old.header[name] for name in ("aggregate", "livox", "up")}
        check_size(len(poses), np.ptp(route, axis=0).max())
        self.clouds.close()
        self._patches.close()
        self._writer.append("patches/bounds", np.array(self._bounds, "<f8"))
        self._writer.append("places/stamps", stamps_ns.astype("<i8"))
        for name, array in (("poses", poses), ("along", along), ("route", route)):
            self._writer.append(f"places/{name}", array.astype("<f8"))


@contextmanager
def new_map(
    path: Path, settings: Settings, onto: Map | None = None, overwrite: bool = False
) -> Iterator[Draft]:
    """Yield a draft to fill; then survey it, describe it for the chosen method, and put it at `path`."""
    check_replaceable(path, onto, overwrite)
    method = create_method(settings)
    method.equip(onto.reader.series(f"{method.name}/") if onto else {})  # fail now, if weights are lacking
    with ExitStack() as held, atomic_write(path) as file:
        writer = Writer(file)
        draft = Draft(writer, settings, onto)
        yield draft
        header = {"id": uuid.uuid4().hex, "settings": settings.flat(), **draft.header}
        writer.finish(header)
        lidar_map = Map(path, Reader(file, str(path)))
        if "up" not in lidar_map.header:
            lidar_map.header["up"] = find_up(lidar_map, settings).tolist()
        lidar_map.header["scale"] = find_scale(lidar_map, settings)
        write_index(writer, lidar_map, method)
        if onto is not None and method.name != LEARNED:  # the map may hold the only copy of its weights
            for name, series in onto.reader.series(f"{LEARNED}/").items():
                writer.append(f"{LEARNED}/{name}", series[0])
        writer.finish(lidar_map.header)
        if onto is None:  # whoever extends a map has held it since reading it
            held.enter_context(sole_writer(path))
        check_replaceable(path, onto, overwrite)
