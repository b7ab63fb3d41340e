"""A driver's records as rows of usable points, in one pass over their bytes."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from ..support.kernels import Array, kernel

INTENSITY_FIELDS = ("intensity", "reflectivity")
FURTHEST = 1e8  # metres; beyond any coordinate system on Earth, so a point out there is garbage
_KINDS = ("<f4", "|u1", "<u4", "<f8", "<u2", "<i4")  # what `_number` reads in place
_ABSENT = len(_KINDS)


def usable_points(records: Array, precision: DTypeLike, time: str | None, livox: bool) -> tuple[Array, Array]:
    """Return the rows of the usable points, and their values of the field `time`."""
    present = records.dtype.names
    intensity = next((name for name in INTENSITY_FIELDS if name in present), None)
    names = [*"xyz", intensity, time, "tag" if livox and "tag" in present else None]
    if any(records.dtype[name].str not in _KINDS for name in names if name):
        wanted = [name for name in names if name]
        kinds = [records.dtype[name].newbyteorder("<").str for name in wanted]
        native = [(name, kind if kind in _KINDS else "<f8") for name, kind in zip(wanted, kinds, strict=True)]
        with np.errstate(invalid="ignore"):
            records = records[wanted].astype(native)
    points, times = np.empty((records.size, 4), precision), np.empty(records.size if time else 0)
    if not records.size:
        return points, times
    if records.ndim != 2:
        records = records.reshape(1, -1)
    if min(records.strides) < 0:
        records = records.copy()
    layout = [records.dtype.fields[name] if name else None for name in names]
    places = np.array([(at[1], _KINDS.index(at[0].str)) if at else (0, _ABSENT) for at in layout], np.uint64)
    (height, width), (row_step, step) = records.shape, records.strides
    size = (height - 1) * row_step + (width - 1) * step + records.itemsize
    raw = as_strided(records.getfield(np.uint8), (size,), (1,), writeable=False)
    count = _gather(raw, height, width, row_step, step, places, livox, points, times)
    return points[:count], times[:count]


@kernel
def _word(raw: Array, at: Any) -> Any:
    a, b, c, d = raw[at], raw[at + np.uint64(1)], raw[at + np.uint64(2)], raw[at + np.uint64(3)]
    return np.uint32(np.uint32(a) | np.uint32(b) << 8 | np.uint32(c) << 16 | np.uint32(d) << 24)


@kernel
def _single(raw: Array, at: Any) -> float:
    return np.float64(np.uint32(_word(raw, at)).view(np.float32))


@kernel
def _number(raw: Array, at: Any, kind: Any) -> float:
    """Read one of _KINDS from bytes of any alignment. One compiled kernel thus serves every layout."""
    if kind == 0:
        return _single(raw, at)
    if kind == 1:
        return np.float64(raw[at])
    if kind == 2:
        return np.float64(_word(raw, at))
    if kind == 3:
        high = np.uint64(_word(raw, at + np.uint64(4))) << np.uint64(32)
        return np.uint64(high | np.uint64(_word(raw, at))).view(np.float64)
    if kind == 4:
        return raw[at] + 256.0 * raw[at + np.uint64(1)]
    if kind == 5:
        return np.float64(np.int32(_word(raw, at)))
    return 0.0


@kernel
def _gather(
    raw: Array,
    height: int,
    width: int,
    row_step: int,
    step: int,
    places: Array,
    livox: bool,
    points: Array,
    times: Array,
) -> int:
    """Copy the usable points to the front of `points` and `times`, and return their count."""
    (x_at, x_kind), (y_at, y_kind), (z_at, z_kind) = places[0], places[1], places[2]
    (value_at, value_kind), (time_at, time_kind), (tag_at, tag_kind) = places[3], places[4], places[5]
    count, usual = np.uint64(0), x_kind + y_kind + z_kind + value_kind == 0
    for row in range(height):
        for column in range(width):
            at = np.uint64(row * row_step + column * step)
            if usual:
                x, y, z = _single(raw, at + x_at), _single(raw, at + y_at), _single(raw, at + z_at)
                value = _single(raw, at + value_at)
            else:
                x, y = _number(raw, at + x_at, x_kind), _number(raw, at + y_at, y_kind)
                z, value = _number(raw, at + z_at, z_kind), _number(raw, at + value_at, value_kind)
            points[count, 0], points[count, 1], points[count, 2] = x, y, z
            points[count, 3] = value if abs(value) < 1e38 else 0.0
            if time_kind != _ABSENT:
                times[count] = _number(raw, at + time_at, time_kind)
            size = abs(x) + abs(y) + abs(z)
            usable = (size > 0) & (size < FURTHEST)
            if livox:
                # Bits 0-1 and 2-3 each grade a kind of noise. Every generation doubts the grades 1 and 2.
                tag = int(_number(raw, at + tag_at, tag_kind))
                usable &= (tag ^ tag >> 1) & 0b0101 == 0
            count += np.uint64(usable)
    return _without_misses(points, times, np.int64(count)) if livox else np.int64(count)


@kernel
def _without_misses(points: Array, times: Array, count: int) -> int:
    """Drop the empty returns that Livox's driver moved off the origin: dark points that repeat one spot."""
    x, y, z, run = np.nan, np.nan, np.nan, 0
    for i in range(count):
        same = points[i, 0] == x and points[i, 1] == y and points[i, 2] == z and points[i, 3] == 0
        x, y, z, run = points[i, 0], points[i, 1], points[i, 2], run + 1 if same else 1
        if run == 3:
            break
    if run < 3:
        return count
    kept = 0
    for i in range(count):
        if points[i, 0] != x or points[i, 1] != y or points[i, 2] != z:
            for column in range(4):
                points[kept, column] = points[i, column]
            if len(times):
                times[kept] = times[i]
            kept += 1
    return kept
