"""PCL's PCD files."""

import re
import struct
from io import BytesIO
from itertools import compress
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...support.kernels import Array
from .damage import HEADER_BYTES, DamageError, check_count

MOST_VALUES = 4096  # in one point
_LZF_RATIO = 100  # more than LZF can compress anything


def read_pcd(file: IO[bytes], path: Path) -> Array:
    header = _pcd_header(file)
    count, left = header.points, path.stat().st_size - file.tell()
    if sum(header.count) > MOST_VALUES:
        raise DamageError(f"it declares more than {MOST_VALUES} values in a point")
    layout = header.build_dtype()
    if not count:
        return np.empty(0, layout)
    if header.data == "binary":
        check_count(path, count, left // layout.itemsize)
        records = np.fromfile(file, layout, count)
    elif header.data == "ascii":
        check_count(path, count, (left + 1) // (2 * len(layout)))
        table = np.loadtxt(file, ndmin=2)
        if len(table) != count:
            raise DamageError(f"it holds {len(table)} of the {count} points that it declares")
        # Text has as many digits as were written, even if the header calls them 4-byte floats.
        kinds = [(name, "f8" if name in ("x", "y", "z") else layout[name]) for name in layout.names]
        records = np.asarray(np.rec.fromarrays(table.T, kinds))
    else:
        records = _decompressed(file, path, header, left)
    return records


def _pcd_header(file: IO[bytes]) -> Any:
    """Read up to the data. Versions before 0.7 may leave out some lines, which pypcd4 insists on."""
    from pypcd4 import MetaData

    head = file.read(HEADER_BYTES)
    if not (end := re.search(rb"^DATA\s+\w+[ \t\r]*\n?", head, re.MULTILINE)):
        raise DamageError("it has no PCD header")
    file.seek(end.end())
    rows = filter(None, map(str.split, head[: end.end()].decode("utf-8-sig", "replace").splitlines()))
    entries = {key.upper(): values for key, *values in rows}
    names = entries.get("FIELDS") or entries["COLUMNS"]
    entries = {key: values for key, values in entries.items() if key not in ("VERSION", "VIEWPOINT")}
    # pypcd4 would stop at any sign but these, and at PCL's padding, which is always named _.
    entries["FIELDS"] = [f"_{i}" if name == "_" else re.sub(r"\W", "_", name) for i, name in enumerate(names)]
    for key, usual in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")):
        if len(entries.setdefault(key, [usual] * len(names))) != len(names):
            raise DamageError(f"its {key} does not match its {len(names)} fields")
    held = [int(count) != 0 for count in entries["COUNT"]]
    entries |= {key: list(compress(entries[key], held)) for key in ("FIELDS", "SIZE", "TYPE", "COUNT")}
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    entries.setdefault("POINTS", [str(int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0]))])
    return MetaData.parse_header([" ".join([key, *values]) for key, values in entries.items()])


def _decompressed(file: IO[bytes], path: Path, header: Any, left: int) -> Array:
    from pypcd4 import PointCloud

    start = file.tell()
    packed, size = struct.unpack("<II", file.read(8))
    itemsize = header.build_dtype().itemsize
    check_count(path, header.points, min(size, left * _LZF_RATIO) // itemsize)
    if packed > left - 8 or size != header.points * itemsize:
        raise DamageError("it is cut short, or its header does not match its data")
    file.seek(start)
    whole: Any = BytesIO(header.compose_header().encode() + file.read(8 + packed))
    return PointCloud.from_fileobj(whole).pc_data
