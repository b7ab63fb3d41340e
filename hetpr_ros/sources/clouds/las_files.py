"""LAS and LAZ surveys, read piece by piece with laspy."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import HetprError
from ...support.kernels import Array
from .damage import PIECE, DamageError, check_count, reading

NOISE_CLASSES = (7, 18)  # low and high noise, in the ASPRS table
BOUNDS_SLACK = 10.0  # metres by which writers round the bounds in a header
STRAY_SHARE = 0.01  # of a piece's points, beyond those bounds, that shows damage: LAZ has no checksum
# GeoTIFF keys, and the values that say that coordinates are not metres.
_MODEL, _UNIT, _VERTICAL_UNIT = 1024, 3076, 4099
_NOT_METRES = {(_MODEL, 2): "degrees"} | {
    (key, foot): "feet" for key in (_UNIT, _VERTICAL_UNIT) for foot in (9002, 9003)
}
_VLR_BYTES = 54  # of the header of a variable-length record
_EVLR_BYTES = 60
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # in which LAZ stores each point format of LAS 1.4
_MISMATCH = "it is cut short, or its header does not match its data"


def las_pieces(path: Path) -> Iterator[Array]:
    """Yield records of x, y, z and intensity, without the points that the survey calls noise or withheld."""
    import laspy

    with reading(path):
        _check_records(path)
        reader = laspy.open(path, laz_backend=laspy.LazBackend.Lazrs)
    with reader:
        header, left = reader.header, reader.header.point_count
        _check_unit(path, header)
        with reading(path):
            room = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
            check_count(path, left, left if header.are_points_compressed else room)
            if left and header.are_points_compressed:
                _check_chunks(path, header)
        while left:
            with reading(path):
                points = reader.read_points(min(left, PIECE * 32 // header.point_format.size))
                if not len(points):
                    raise DamageError("it is cut short")
                left -= len(points)
                records = _records(points, header)
            yield records


def _records(points: Any, header: Any) -> Array:
    xyz = [np.asarray(axis) for axis in (points.x, points.y, points.z)]
    bounds = zip(xyz, header.mins - BOUNDS_SLACK, header.maxs + BOUNDS_SLACK, strict=True)
    outside = np.any([~((low <= axis) & (axis <= high)) for axis, low, high in bounds], axis=0)
    if outside.mean() > STRAY_SHARE and (header.mins < header.maxs).any():
        raise DamageError("its points lie outside the bounds in its header")
    kept = ~np.isin(np.asarray(points.classification), NOISE_CLASSES) & (np.asarray(points.withheld) == 0)
    columns = [column[kept] for column in (*xyz, np.asarray(points.intensity))]
    return np.asarray(np.rec.fromarrays(columns, names="x,y,z,intensity"))


def _check_records(path: Path) -> None:
    """laspy would go on reading as many variable-length records as a damaged header declares."""
    with path.open("rb") as file:
        head, size = file.read(247), path.stat().st_size
    if not head.startswith(b"LASF"):
        raise DamageError("it has no LAS header")
    start, count = struct.unpack_from("<II", head, 96)
    first, extended = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
    if not count * _VLR_BYTES <= start <= size or (extended and first + extended * _EVLR_BYTES > size):
        raise DamageError(_MISMATCH)


def _check_chunks(path: Path, header: Any) -> None:
    """The LAZ decoder would ask for as much memory as damaged sizes say, and end the process without it."""
    point, start = header.point_format, header.offset_to_point_data
    with path.open("rb") as file:

        def numbers(at: int, form: str) -> tuple[int, ...]:
            file.seek(at)
            return struct.unpack(form, file.read(struct.calcsize(form)))

        [table] = numbers(start, "<q")
        if table == -1:  # written to a stream
            [table] = numbers(path.stat().st_size - 8, "<q")
        _, chunks = numbers(table, "<II")
        layers, at = point.id in _LAYERS and _LAYERS[point.id] + point.num_extra_bytes, start + 8
        while layers and at < table:  # a chunk is a plain point, a count, its layers' sizes and its layers
            at += point.size + 4 + 4 * layers + sum(numbers(at + point.size + 4, f"<{layers}I"))
    if at > table or chunks > table - start:
        raise DamageError(_MISMATCH)


def _check_unit(path: Path, header: Any) -> None:
    for record in (*header.vlrs, *(header.evlrs or ())):
        keys = ((key.id, key.value_offset) for key in getattr(record, "geo_keys", ()))
        unit = next(filter(None, map(_NOT_METRES.get, keys)), None)
        if re.search(r'UNIT\["[^"]*(foot|feet|ft)', text := getattr(record, "string", ""), re.IGNORECASE):
            unit = "feet"
        elif "GEOGC" in text and "PROJC" not in text:
            unit = "degrees"
        if unit:
            raise HetprError(
                f"the coordinates of {path} are {unit}; convert them to metres, as with "
                "`pdal translate IN OUT.laz reprojection --filters.reprojection.out_srs=EPSG:CODE`"
            )
