"""Scans as bare records: the .bin files of KITTI, MulRan, nuScenes and HeLiPR."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import HetprError
from ...support.kernels import Array

_XYZ = [(axis, "<f4") for axis in "xyz"]
_KITTI = [*_XYZ, ("intensity", "<f4")]
_AEVA = [*_XYZ, ("reflectivity", "<f4"), ("velocity", "<f4"), ("time_offset_ns", "<i4"), ("line_index", "u1")]
LAYOUTS = {
    "kitti": np.dtype(_KITTI),
    "ouster": np.dtype([*_KITTI, ("t", "<u4"), ("reflectivity", "<u2"), ("ring", "<u2"), ("ambient", "<u2")]),
    "velodyne": np.dtype([*_KITTI, ("ring", "<u2"), ("time", "<f4")]),
    "avia": np.dtype([*_XYZ, ("reflectivity", "u1"), ("tag", "u1"), ("line", "u1"), ("offset_time", "<u4")]),
    "aeva": np.dtype([*_AEVA, ("intensity", "<f4")]),
    "nuscenes": np.dtype([*_KITTI, ("ring", "<f4")]),
}
_EARLY_AEVA = np.dtype(_AEVA)
_LAST_EARLY_AEVA_NS = 1691936557946849179
_WIDTHS = range(3, 9)  # floats that a record of another program may have
_ROW = 840  # floats; a whole number of records of each of those widths
_SAMPLE = 2000  # records that show whether a layout fits


def record_layout(sensor: str, stamp_ns: int) -> np.dtype:
    """Return a sensor's record. HeLiPR's Aeva gained a field between two of its sequences."""
    early = sensor.lower() == "aeva" and stamp_ns <= _LAST_EARLY_AEVA_NS
    return _EARLY_AEVA if early else LAYOUTS[sensor.lower()]


def find_layout(files: Sequence[Path], name: str | None) -> np.dtype:
    """Return the record of the named layout, or of the only one that the files' sizes and values allow."""
    sizes = [file.stat().st_size for file in files]
    known = [
        (key, record) for key, record in (*LAYOUTS.items(), ("aeva", _EARLY_AEVA)) if name in (None, key)
    ]
    fitting = [(key, record) for key, record in known if not any(size % record.itemsize for size in sizes)]
    largest = files[sizes.index(max(sizes))]
    plausible = {key: record for key, record in fitting[::-1] if _plausible(read_records(largest, record))}
    if len(plausible) > 1:
        raise HetprError(
            f"{files[0]} does not say how its points are laid out, and suits {', '.join(sorted(plausible))}; "
            "name one with --layout"
        )
    if plausible:
        return plausible.popitem()[1]
    if name is None:
        raise HetprError(f"{files[0]} has no known layout, or a file is cut short; name one with --layout")
    record = known[0][1]
    odd = (file for file, size in zip(files, sizes, strict=True) if size % record.itemsize)
    raise HetprError(
        f"{next(odd, largest)} is not made of {record.itemsize}-byte {name} records; "
        "check --layout, or copy it again"
    )


def read_records(file: Path, record: np.dtype) -> Array:
    """Return a view of a file, which is read only when its points are asked for."""
    return np.asarray(np.memmap(file, record, "r")) if file.stat().st_size else np.empty(0, record)


def _plausible(records: Array) -> bool:
    """Bytes that are read at the wrong offsets make numbers of every magnitude."""
    sample = records[:: len(records) // _SAMPLE | 1]
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.concatenate([sample[axis] for axis in "xyz"]))
        sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    if ((sizes > 1e4) | (sizes < 1e-20)).sum() > 1 + 0.02 * len(sizes):
        return False
    floats = all(records.dtype[name] == "<f4" for name in records.dtype.names)
    return not floats or _repeats_every(records.view("<f4"), len(records.dtype))


def _repeats_every(floats: Array, width: int) -> bool:
    """Floats are all plausible, but only columns of the right width each have a size of their own."""
    rows = floats[: len(floats) // _ROW * _ROW].reshape(-1, _ROW)
    with np.errstate(invalid="ignore"):
        sizes = np.log1p(np.abs(np.nan_to_num(rows[:: len(rows) // 50 | 1], posinf=0, neginf=0)))
    if not sizes.size:
        return True
    spreads = {count: sizes.reshape(-1, count).mean(axis=0).var() for count in _WIDTHS}
    return bool(spreads[width] >= 0.7 * max(spreads.values()) - 0.01 * sizes.var())
