"""Any file of points."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...errors import HetprError
from ...scans.scan import Scan, is_livox
from ...support.kernels import Array
from ..bags.bag_files import storage_files
from .bin_files import find_layout, read_records
from .damage import PIECE, reading
from .las_files import las_pieces
from .pcd_files import read_pcd
from .ply_files import read_ply
from .text_clouds import text_pieces

SURVEYS = (".las", ".laz")
TEXTS = (".xyz", ".pts", ".asc")
SUFFIXES = (".pcd", ".ply", ".bin", *SURVEYS, *TEXTS)
TABLES = (".txt", ".csv")  # clouds only if they are named one by one: in a folder they hold poses or stamps
E57 = ".e57"


def cloud_files(path: Path) -> list[Path]:
    """Return the file itself if it is a cloud, the clouds in a folder, or nothing."""
    if storage_files(path):
        return []  # a bag, whatever else was saved beside it
    if not path.is_dir():
        return [path] if path.suffix.lower() in (*SUFFIXES, *TABLES, E57) else []
    paths = [file for file in sorted(path.iterdir()) if not file.name.startswith("._") and not file.is_dir()]
    clouds = [file for file in paths if file.suffix.lower() in SUFFIXES]
    return clouds or [file for file in paths if file.suffix.lower() == E57]


def is_bare(file: Path) -> bool:
    return file.suffix.lower() == ".bin"


def read_cloud(path: str | Path, layout: str | None = None) -> Array:
    """Return a file's valid points as float64 rows of x, y, z and intensity. A .bin may need its `layout`."""
    return read_scan(Path(path), layout).valid_points()


def read_pieces(path: Path, layout: str | None = None) -> Iterator[Array]:
    """Yield the same as `read_cloud` in pieces, so that a large file takes little memory."""
    for records in _pieces(path, layout):
        for start in range(0, len(records), PIECE):
            yield Scan(0, records[start : start + PIECE]).valid_points()


def read_scan(path: Path, layout: str | None = None) -> Scan:
    """Return a cloud file, with all its fields, as a scan at stamp 0."""
    pieces = list(_pieces(path, layout)) or [np.empty(0, [(axis, "f4") for axis in "xyz"])]
    records = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return Scan(0, records, livox=is_livox(records.dtype.names or ()))


def read_fields(path: Path) -> Array:
    """Return the records of a PCD or a PLY, whatever their fields."""
    with path.open("rb") as file, reading(path):
        return _lower_case((read_ply if path.suffix.lower() == ".ply" else read_pcd)(file, path))


def _pieces(path: Path, layout: str | None) -> Iterator[Array]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise HetprError(f"{path} is not a file; give the path of a PCD, PLY, LAS, LAZ, XYZ or .bin file")
    if suffix == E57:
        raise HetprError(
            f"{path} is an E57 file, which is not read; convert it to LAZ with CloudCompare, "
            "or with `pdal translate IN.e57 OUT.laz`"
        )
    if suffix in SURVEYS:
        yield from las_pieces(path)
    elif suffix in (*TEXTS, *TABLES):
        yield from text_pieces(path)
    elif is_bare(path):
        yield read_records(path, find_layout([path], layout))
    else:
        records = read_fields(path)
        if not {"x", "y", "z"} <= set(names := records.dtype.names or ()):
            raise HetprError(
                f"{path} has no x, y and z fields, only: {', '.join(names)}; export it with them"
            )
        yield records


def _lower_case(records: Array) -> Array:
    """Name the fields as drivers do. CloudCompare puts `scalar_` before all but the coordinates."""
    fields = {
        name.lower().removeprefix("scalar_"): field[:2]
        for name, field in reversed(records.dtype.fields.items())
    }
    names = sorted(fields, key=lambda name: fields[name][1])
    formats, offsets = zip(*(fields[name] for name in names), strict=True)
    return records.view(
        np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": records.itemsize})
    )
