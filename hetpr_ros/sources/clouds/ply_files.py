"""The vertices of PLY files."""

import re
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np

from ...support.kernels import Array
from .damage import HEADER_BYTES, DamageError, check_count

_PLY_BYTES = {
    name: size
    for size, names in (
        (1, b"char uchar int8 uint8"),
        (2, b"short ushort int16 uint16"),
        (8, b"double float64 int64 uint64"),
    )
    for name in names.split()
}


def read_ply(file: IO[bytes], path: Path) -> Array:
    from trimesh.exchange.ply import load_ply

    head, ended, _ = file.read(HEADER_BYTES).partition(b"end_header")
    file.seek(len(head))
    file.readline()
    form = re.search(rb"^format.*\n", head, re.MULTILINE)
    text = form and b"ascii" in form[0]
    head = re.sub(rb"(?m)^(property\s+)bool\b", rb"\1uchar", head)  # no type of the standard, but one byte
    if text:  # it has as many digits as were written, even if the header calls them 4-byte floats
        head = re.sub(rb"(?mi)^property\s+float(32)?(?=\s+[xyz]\s)", b"property double", head)
    vertices = re.search(rb"^element\s+vertex\s+(\d+)(?s:.*?)(?=^element|\Z)", head, re.MULTILINE)
    if not ended or not form or not vertices:
        raise DamageError("it has no PLY header with vertices")
    count, size = int(vertices[1]), path.stat().st_size
    check_count(path, count, size // 3)
    if not count:
        return np.empty(0, [(axis, "f4") for axis in "xyz"])
    properties = list(re.finditer(rb"^property\s+(\w+).*\n", vertices[0], re.MULTILINE))
    if not re.search(rb"^element", head[: vertices.start()], re.MULTILINE) and b" list " not in vertices[0]:
        # Keep only the vertices: trimesh refuses much that may follow them, such as PCL's empty faces.
        head = b"".join(
            [b"ply\n", form[0], b"element vertex %d\n" % count, *(line[0] for line in properties)]
        )
        size = size if text else min(size, count * sum(_PLY_BYTES.get(line[1], 4) for line in properties))
    whole = BytesIO(b"".join([head, b"end_header\n", file.read(size)]))
    vertex = load_ply(whole, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    columns = {name: np.ravel(vertex["data"][name]) for name in vertex["properties"]}
    check_count(path, count, min(map(len, columns.values())))
    return np.asarray(np.rec.fromarrays(list(columns.values()), names=list(columns)))
