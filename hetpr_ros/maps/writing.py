"""What every builder does to put a map on disk."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..clouds.levelling import SAME_AXIS, Surfaces
from ..clouds.transforms import UP
from ..files import atomic_write
from ..kernels import Array
from ..methods import create_method
from ..settings import Settings
from .container import Reader, Writer
from .indexes import write_index
from .packing import CloudWriter
from .place_map import Map

SURVEYED_PLACES = 48
STREET_RANGE = 22.0  # in a street, a tenth of a cloud lies further away than this, or more
SMALLEST_SCALE = 0.3


def fused_voxel(settings: Settings) -> float:
    """Return the voxel size of fused surfaces: coarser than a single cloud's, as they have no gaps."""
    return 1.5 * settings.voxel


class Draft:
    """A map being written."""

    def __init__(self, writer: Writer) -> None:
        self.header: dict[str, Any] = {}
        self.clouds = CloudWriter(writer, "places")
        self._writer = writer
        self._patches = CloudWriter(writer, "patches")
        self._bounds: list[list[float]] = []

    def add_patch(self, origin: Array, points: Array, first: float = 0.0, last: float = 0.0) -> None:
        """Store fused points, relative to `origin`, that were seen between two distances along the path."""
        self._patches.append(points)
        self._bounds.append([*origin, np.linalg.norm(points[:, :3], axis=1).max(initial=0), first, last])

    def close(self, stamps_ns: Array, poses: Array, along: Array, route: Array) -> None:
        """Store the places, and the position of every frame."""
        self.clouds.close()
        self._patches.close()
        self._writer.append("patches/bounds", np.array(self._bounds, "<f8"))
        self._writer.append("places/stamps", stamps_ns.astype("<i8"))
        for name, array in (("poses", poses), ("along", along), ("route", route)):
            self._writer.append(f"places/{name}", array.astype("<f8"))


@contextmanager
def new_map(path: Path, settings: Settings) -> Iterator[Draft]:
    """Yield a draft to fill; then survey it, describe it for the chosen method, and put it at `path`."""
    with atomic_write(path) as file:
        writer = Writer(file)
        draft = Draft(writer)
        yield draft
        header = {"id": uuid.uuid4().hex, "settings": settings.flat(), **draft.header}
        writer.finish(header)
        site = Map(path, Reader(file, str(path)))
        site.header.update(survey(site, settings) | draft.header)
        write_index(writer, site, create_method(settings))
        writer.finish(site.header)


def survey(site: Map, settings: Settings) -> dict[str, Any]:
    """Return the map's up direction, by a vote among its places, and its scale."""
    ups, merits, reaches = [], [], []
    for place in np.unique(np.linspace(0, len(site) - 1, SURVEYED_PLACES).astype(int)):
        points, rotation = site.cloud(place, settings), site.poses[place, :3, :3]
        if len(points):
            reaches.append(np.percentile(np.linalg.norm(points[:, :3], axis=1), 90))
        for level in Surfaces(points).levels(UP @ rotation):
            ups.append(rotation @ level.up)
            merits.append(level.merit + 1e-9)
    agreement = (np.array(ups) @ np.transpose(ups) > SAME_AXIS) * merits
    up = agreement[agreement.sum(axis=1).argmax()] @ ups
    scale = np.clip(np.median(reaches or [STREET_RANGE]) / STREET_RANGE, SMALLEST_SCALE, 1.0)
    return {"up": (up / np.linalg.norm(up)).tolist(), "scale": round(float(scale), 2)}
