"""A method's descriptors for a map: stored in it, kept beside it, or derived on first use."""

import hashlib
import json
import logging
import tempfile
from contextlib import suppress
from typing import IO

from ..errors import HetprError, one_line
from ..methods.base import Index, Method
from ..methods.bev_search import BevSearch
from ..support.files import atomic_write
from .container import Reader, Writer
from .map import Map

log = logging.getLogger(__name__)


def open_index(lidar_map: Map, method: Method) -> Index:
    """Return the descriptors that a method needs, computing them from the map's clouds if it lacks them."""
    method.equip(lidar_map.reader.series(f"{method.name}/"))
    name = _name(lidar_map, method)
    if index := lidar_map.reader.series(f"{name}/"):
        return index
    kept = lidar_map.path.with_name(f"{lidar_map.path.name}.{name}.index")
    with suppress(OSError, HetprError), kept.open("rb") as file:
        reader = Reader(file, str(kept), lidar_map.reader.mapped)
        if reader.header == {"map": lidar_map.header["id"]}:
            return reader.series(f"{name}/")

    log.info(
        "%s has no %s descriptors for these settings; deriving them from its clouds",
        lidar_map.path,
        method.name,
    )
    try:
        with atomic_write(kept, like=lidar_map.path) as file:
            return _derive(file, str(kept), lidar_map, method)
    except OSError as error:
        log.warning(
            "cannot keep them beside the map (%s), so they will be derived again next time", one_line(error)
        )
    with tempfile.TemporaryFile() as scratch:
        return _derive(scratch, str(lidar_map.path), lidar_map, method)


def write_index(writer: Writer, lidar_map: Map, method: Method) -> None:
    """Add a method's descriptors to a new map, and whatever else its queries need."""
    for part, array in method.equip({}).items():
        writer.append(f"{method.name}/{part}", array)
    _write_descriptors(writer, lidar_map, method)
    if not isinstance(method, BevSearch):  # verification looks for rivals with it
        _write_descriptors(writer, lidar_map, BevSearch(method.settings))


def _write_descriptors(writer: Writer, lidar_map: Map, method: Method) -> None:
    name = _name(lidar_map, method)
    for part, array in method.build(lidar_map):
        writer.append(f"{name}/{part}", array)


def _derive(file: IO[bytes], label: str, lidar_map: Map, method: Method) -> Index:
    writer = Writer(file)
    _write_descriptors(writer, lidar_map, method)
    writer.finish({"map": lidar_map.header["id"]})
    return Reader(file, label, lidar_map.reader.mapped).series(f"{_name(lidar_map, method)}/")


def _name(lidar_map: Map, method: Method) -> str:
    """Name an index by all that shapes it, so that a stale one is never used."""
    recipe = [method.recipe(), method.cloud_recipe(lidar_map)]
    return f"{method.name}-{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:8]}"
