"""A method's descriptors for a map: stored in it, kept beside it, or derived on first use."""

import hashlib
import json
import logging
import tempfile
from contextlib import suppress
from typing import IO

from ..errors import HetprError, one_line
from ..files import atomic_write
from ..methods.base import Index, Method
from .container import Reader, Writer
from .place_map import Map

log = logging.getLogger(__name__)


def open_index(site: Map, method: Method) -> Index:
    """Return the descriptors that a method needs, computing them from the map's clouds if it lacks them."""
    method.equip(site.reader.series(f"{method.name}/"))
    name = _name(site, method)
    if index := site.reader.series(f"{name}/"):
        return index
    kept = site.path.with_name(f"{site.path.name}.{name}.index")
    with suppress(OSError, HetprError), kept.open("rb") as file:
        reader = Reader(file, str(kept), site.reader.mapped)
        if reader.header == {"map": site.header["id"]}:
            return reader.series(f"{name}/")

    log.info(
        "%s has no %s descriptors for these settings; deriving them from its clouds", site.path, method.name
    )
    try:
        with atomic_write(kept) as file:
            return _derive(file, str(kept), site, method)
    except OSError as error:
        log.warning(
            "cannot keep them beside the map (%s), so they will be derived again next time", one_line(error)
        )
    with tempfile.TemporaryFile() as scratch:
        return _derive(scratch, str(site.path), site, method)


def write_index(writer: Writer, site: Map, method: Method) -> None:
    """Add a method's descriptors to a new map, and whatever else its queries need."""
    for part, array in method.equip({}).items():
        writer.append(f"{method.name}/{part}", array)
    _write_descriptors(writer, site, method)


def _write_descriptors(writer: Writer, site: Map, method: Method) -> None:
    name = _name(site, method)
    for part, array in method.build(site):
        writer.append(f"{name}/{part}", array)


def _derive(file: IO[bytes], label: str, site: Map, method: Method) -> Index:
    writer = Writer(file)
    _write_descriptors(writer, site, method)
    writer.finish({"map": site.header["id"]})
    return Reader(file, label, site.reader.mapped).series(f"{_name(site, method)}/")


def _name(site: Map, method: Method) -> str:
    """Name an index by all that shapes it, so that a stale one is never used."""
    recipe = [method.recipe(), method.cloud_recipe(site)]
    return f"{method.name}-{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:8]}"
