"""PCD, PLY and .bin files."""

import re
import struct
import warnings
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...errors import HetprError, one_line
from ...scans.scan import Scan, is_livox
from ...support.kernels import Array
from ..bags.bag_files import storage_files
from .bin_files import find_layout, read_records

SUFFIXES = (".pcd", ".ply", ".bin")
MOST_POINTS = 500_000_000  # in one file
MOST_VALUES = 4096  # in one point
_HEADER_BYTES = 1 << 16
_PLY_BYTES = {
    name: size
    for size, names in (
        (1, b"char uchar int8 uint8"),
        (2, b"short ushort int16 uint16"),
        (8, b"double float64 int64 uint64"),
    )
    for name in names.split()
}
_LZF_RATIO = 100  # more than LZF can compress anything


def cloud_files(path: Path) -> list[Path]:
    """Return the file itself if it is a cloud, the clouds in a folder, or nothing."""
    if storage_files(path):
        return []  # a bag, whatever else was saved beside it
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in paths if file.suffix.lower() in SUFFIXES and not file.name.startswith("._")]


def is_bare(file: Path) -> bool:
    return file.suffix.lower() == ".bin"


def read_cloud(path: str | Path, layout: str | None = None) -> Array:
    """Return a file's valid points as float64 rows of x, y, z and intensity. A .bin may need its `layout`."""
    return read_scan(Path(path), layout).valid_points()


def read_scan(path: Path, layout: str | None = None) -> Scan:
    """Return a cloud file, with all its fields, as a scan at stamp 0."""
    if not path.is_file():
        raise HetprError(f"{path} is not a file; give the path of a PCD, PLY or .bin file")
    records = read_records(path, find_layout([path], layout)) if is_bare(path) else _records(path)
    names = records.dtype.names or ()
    if not {"x", "y", "z"} <= set(names):
        raise HetprError(f"{path} has no x, y and z fields, only: {', '.join(names)}; export it with them")
    return Scan(0, records, livox=is_livox(names))


def _records(path: Path) -> Array:
    try:
        with path.open("rb") as file, np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of empty or short files, which are counted here
            return (_ply if path.suffix.lower() == ".ply" else _pcd)(file, path)
    except (HetprError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # neither reader has an exception of its own
        raise HetprError(
            f"cannot read {path} as a cloud ({one_line(error)[:200]}); copy or export it again"
        ) from error


def _check_count(path: Path, declared: int, held: int) -> None:
    if declared > MOST_POINTS:
        raise HetprError(
            f"{path} declares {declared:,} points, and the limit is {MOST_POINTS:,} in one file; "
            "copy it again if it is damaged, or else cut it into a folder of tiles"
        )
    if held < declared:
        raise ValueError(f"it holds at most {held} of the {declared} points that it declares")


def _pcd(file: IO[bytes], path: Path) -> Array:
    header = _pcd_header(file)
    count, left = header.points, path.stat().st_size - file.tell()
    if sum(header.count) > MOST_VALUES:
        raise ValueError(f"it declares more than {MOST_VALUES} values in a point")
    layout = header.build_dtype()
    if not count:
        return np.empty(0, layout)
    if header.data == "binary":
        _check_count(path, count, left // layout.itemsize)
        records = np.fromfile(file, layout, count)
    elif header.data == "ascii":
        _check_count(path, count, (left + 1) // (2 * len(layout)))
        table = np.loadtxt(file, ndmin=2)
        if len(table) != count:
            raise ValueError(f"it holds {len(table)} of the {count} points that it declares")
        # Text has as many digits as were written, even if the header calls them 4-byte floats.
        kinds = [(name, "f8" if name in ("x", "y", "z") else layout[name]) for name in layout.names]
        records = np.asarray(np.rec.fromarrays(table.T, kinds))
    else:
        records = _decompressed(file, path, header, left)
    return _lower_case(records)


def _pcd_header(file: IO[bytes]) -> Any:
    """Read up to the data. Versions before 0.7 may leave out some lines, which pypcd4 insists on."""
    from pypcd4 import MetaData

    head = file.read(_HEADER_BYTES)
    if not (end := re.search(rb"^DATA\s+\w+[ \t\r]*\n?", head, re.MULTILINE)):
        raise ValueError("it has no PCD header")
    file.seek(end.end())
    rows = filter(None, map(str.split, head[: end.end()].decode("utf-8-sig", "replace").splitlines()))
    entries = {key.upper(): values for key, *values in rows}
    names = entries.get("FIELDS") or entries["COLUMNS"]
    entries = {key: values for key, values in entries.items() if key not in ("VERSION", "VIEWPOINT")}
    entries["FIELDS"] = [re.sub(r"\W", "_", name) for name in names]  # pypcd4 would stop at any other sign
    for key, usual in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")):
        if len(entries.setdefault(key, [usual] * len(names))) != len(names):
            raise ValueError(f"its {key} does not match its {len(names)} fields")
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    entries.setdefault("POINTS", [str(int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0]))])
    return MetaData.parse_header([" ".join([key, *values]) for key, values in entries.items()])


def _decompressed(file: IO[bytes], path: Path, header: Any, left: int) -> Array:
    from pypcd4 import PointCloud

    start = file.tell()
    packed, size = struct.unpack("<II", file.read(8))
    itemsize = header.build_dtype().itemsize
    _check_count(path, header.points, min(size, left * _LZF_RATIO) // itemsize)
    if packed > left - 8 or size != header.points * itemsize:
        raise ValueError("it is cut short, or its header does not match its data")
    file.seek(start)
    whole: Any = BytesIO(header.compose_header().encode() + file.read(8 + packed))
    return PointCloud.from_fileobj(whole).pc_data


def _ply(file: IO[bytes], path: Path) -> Array:
    from trimesh.exchange.ply import load_ply

    head, ended, _ = file.read(_HEADER_BYTES).partition(b"end_header")
    form = re.search(rb"^format.*\n", head, re.MULTILINE)
    vertices = re.search(rb"^element\s+vertex\s+(\d+)(?s:.*?)(?=^element|\Z)", head, re.MULTILINE)
    if not ended or not form or not vertices:
        raise ValueError("it has no PLY header with vertices")
    count = int(vertices[1])
    _check_count(path, count, path.stat().st_size // 3)
    if not count:
        return np.empty(0, [(axis, "f4") for axis in "xyz"])
    file.seek(0)
    properties = list(re.finditer(rb"^property\s+(\w+).*\n", vertices[0], re.MULTILINE))
    if not re.search(rb"^element", head[: vertices.start()], re.MULTILINE) and b" list " not in vertices[0]:
        # Keep only the vertices: trimesh refuses much that may follow them, such as PCL's empty faces.
        file.seek(len(head))
        file.readline()
        lines = [b"ply\n", form[0], b"element vertex %d\n" % count, *(line[0] for line in properties)]
        size = -1 if b"ascii" in form[0] else count * sum(_PLY_BYTES.get(line[1], 4) for line in properties)
        file = BytesIO(b"".join([*lines, b"end_header\n", file.read(min(size, path.stat().st_size))]))
    vertex = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    columns = {name: np.ravel(vertex["data"][name]) for name in vertex["properties"]}
    _check_count(path, count, min(map(len, columns.values())))
    return _lower_case(np.asarray(np.rec.fromarrays(list(columns.values()), names=list(columns))))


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
