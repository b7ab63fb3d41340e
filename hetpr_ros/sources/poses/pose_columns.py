"""Pose files whose heading names the columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from ...errors import HetprError
from ...support.kernels import Array
from .stamps import to_nanoseconds
from .tables import Table, cells

QUATERNION = ("qx", "qy", "qz", "qw")
ANGLES = ("roll", "pitch", "yaw")
NOT_ENOUGH = "positions alone, as from RTK, are not enough, so give the poses of a SLAM system, or builtin"
_NAMES = {
    **{axis: rf"(t|p|pos|point|trans|(.*_)?(position|translation)|p_\w+_\w)?_?{axis}" for axis in "xyz"},
    **{
        name: rf"(q|o|ori|rot|quat|(.*_)?(quaternion|orientation|rotation)|q_\w+)_?{name[1]}"
        for name in QUATERNION
    },
    **{name: name for name in ANGLES},
    "latitude": r"(.*_)?lat(itude)?",
    "longitude": r"(.*_)?(lon|lng|long|longitude)",
    "header": r"(.*_)?header_stamp",
    "sec": r"(.*stamp_)?secs?",
    "nsec": r"(.*stamp_)?(nsec|nanosec)s?",
    "time": r"t|ts|utime|(nano)?seconds|time_?stamps?|stamp|time",
    "clock": r".*(time|stamp).*",
    "count": r"|i|id|idx|index|no|nr|seq|frame|scan|unnamed_0",
}
_ALIASES = {"w": "qw", "easting": "x", "northing": "y", "elevation": "z"}
_UNITS = {
    "s": "s|secs?|seconds",
    "ms": "ms|msecs?|milliseconds",
    "us": "us|\N{MICRO SIGN}s|usecs?|microseconds",
    "ns": "ns|nsecs?|nanoseconds",
    "m": "m|metres|meters",
    "other": "mm|cm|km|ft|feet",
    "deg": "deg|degrees|\N{DEGREE SIGN}",
    "rad": "rad|radians",
}


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    unit: str | None


def named_poses(table: Table) -> tuple[list[int] | None, Array] | None:
    """Return the stamps, if there are any, and the rows of a table that names its columns."""
    _, first = next(table.rows())
    for titles, columns, comment in _headings(table):
        turn = next((names for names in (QUATERNION, ANGLES) if set(names) <= set(columns)), None)
        if turn and set("xyz") <= set(columns) and (not comment or _fits(first, titles)):
            return _read(table, titles, columns, turn)
        missing = [name for name in (*"xyz", *QUATERNION) if name not in columns]
        if missing == list(QUATERNION) and _fits(first, titles) and len(titles) < 7:
            raise HetprError(f"{table.path} has no column for the orientation; {NOT_ENOUGH}")
        if 0 < len(missing) < 4 and (not comment or (_fits(first, titles) and len(titles) < 8)):
            raise HetprError(f"{table.path} has no column {', '.join(missing)}; add it, or give it that name")
    return None


def position_columns(table: Table) -> list[int] | None:
    """Return where x, y and z are in a table of points, if a heading names its columns."""
    (_, first), others = next(table.rows()), None
    for titles, columns, comment in _headings(table):
        if set("xyz") <= set(columns) and (not comment or _fits(first, titles)):
            if not _fits(first, titles):
                raise HetprError(f"{table.path} has {len(first)} cells under {len(titles)} names; name each")
            return [column.index for column in _chosen(table, columns, "xyz")]
        if not comment and _fits(first, titles) and (len(titles) > 3 or set("xyz") & set(columns)):
            others = ", ".join(titles)
    if others:
        raise HetprError(f"{table.path} has no columns x, y and z, only {others}; name them so")
    return None


def _headings(table: Table) -> Iterator[tuple[list[str], dict[str, list[Column]], bool]]:
    """Yield the titles and columns of each heading, nearest first, and whether it is a comment."""
    for text, comment in reversed(table.headings):
        titles = _titles(text.rpartition(":")[2] if comment else text)
        columns = _columns(titles)
        geodetic = {"latitude", "longitude"} <= set(columns) and not {"x", "y"} & set(columns)
        if geodetic and _fits(next(table.rows())[1], titles):
            raise HetprError(
                f"{table.path} gives latitude and longitude; convert them to metres, such as UTM, "
                "and name the columns x y z"
            )
        yield titles, columns, comment


def _chosen(table: Table, columns: dict[str, list[Column]], names: Sequence[str]) -> list[Column]:
    for name in names:
        if len(columns[name]) > 1:
            rivals = " and ".join(column.title for column in columns[name])
            raise HetprError(f"{table.path} has columns {rivals} for one value; remove or rename all but one")
    if odd := [columns[axis][0].title for axis in "xyz" if columns[axis][0].unit not in (None, "m")]:
        raise HetprError(f"{table.path} has a column {odd[0]}; convert the positions to metres")
    return [columns[name][0] for name in names]


def _read(
    table: Table, titles: list[str], columns: dict[str, list[Column]], turn: tuple[str, ...]
) -> tuple[list[int] | None, Array]:
    clocks = (["header"], ["sec", "nsec"], ["time"], ["sec"], ["nsec"], ["clock"])
    clock = next((names for names in clocks if set(names) <= set(columns)), [])
    if not clock and len(columns.get("", [])) == 1 and len(titles) == 4 + len(turn):
        clock = [""]  # the only column that is left
    chosen = _chosen(table, columns, (*clock, *"xyz", *turn))
    texts = []
    for number, row in table.rows():
        if not _fits(row, titles):
            raise table.fault(number, f"has {len(row)} cells under {len(titles)} names")
        texts.append(table.numbers(number, [row[column.index] for column in chosen]))
    values = np.array([row[len(clock) :] for row in texts], np.float64)
    if turn == ANGLES:
        values = np.column_stack([values[:, :3], _from_angles(table, values[:, 3:], chosen[-3:])])
    if not clock:
        return None, values
    stamps = [row[0] for row in texts]
    if len(clock) == 2:
        parts = (
            to_nanoseconds(stamps, table.path, "s"),
            to_nanoseconds([r[1] for r in texts], table.path, "ns"),
        )
        return [whole + part for whole, part in zip(*parts, strict=True)], values
    unit = chosen[0].unit if chosen[0].unit in ("s", "ms", "us", "ns") else None
    return to_nanoseconds(stamps, table.path, unit), values


def _from_angles(table: Table, angles: Array, columns: list[Column]) -> Array:
    units = {column.unit for column in columns}
    if units not in ({"deg"}, {"rad"}):
        raise HetprError(
            f"{table.path} does not say whether its angles are degrees or radians; "
            "name all three like `yaw [deg]` or `yaw [rad]`"
        )
    if not np.isfinite(angles).all():
        raise HetprError(f"{table.path} has an angle that is not finite; remove that row")
    return scipy.spatial.transform.Rotation.from_euler("xyz", angles, degrees=units == {"deg"}).as_quat()


def _titles(heading: str) -> list[str]:
    return trimmed(cells(re.sub(r" +(?=[\[(])", "", heading)))


def trimmed(row: list[str]) -> list[str]:
    return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]


def _fits(row: list[str], titles: list[str]) -> bool:
    return len(row) == len(titles) or len(trimmed(row)) <= len(titles) <= len(row)


def _columns(titles: list[str]) -> dict[str, list[Column]]:
    """Sort columns by what they hold. Those of unknown names come under an empty one."""
    columns = defaultdict(list)
    for index, title in enumerate(titles):
        name, unit = "_".join(re.findall(r"[^\W_]+|\N{DEGREE SIGN}", title.lower())), None
        stem, _, last = name.rpartition("_")
        if stem and not re.fullmatch(_NAMES["sec"] + "|" + _NAMES["nsec"], name):
            unit = next((unit for unit, forms in _UNITS.items() if re.fullmatch(forms, last)), None)
        name = stem if unit else name
        name = _ALIASES.get(name, name)
        held = next((held for held, forms in _NAMES.items() if re.fullmatch(forms, name)), "")
        columns[held].append(Column(index, title, unit))
    return dict(columns)
