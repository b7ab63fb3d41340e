"""Poses as SLAM systems save them beside a map: the vertices of a g2o graph, and LIO-SAM's cloud of poses."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy

from ...errors import HetprError
from ...support.kernels import Array
from ..clouds.cloud_files import read_fields
from ..hints import Hints
from .pose_columns import ANGLES
from .tables import Table

_VERTEX = re.compile(r'[\s"]*(VERTEX_SE3:QUAT|VERTEX_SE2)[\s",;]', re.IGNORECASE)
_LATEST = 2**33  # seconds; stamps must fit 64 bits


def g2o_poses(table: Table, hints: Hints) -> tuple[None, Array] | None:
    """Return the poses of a graph's vertices in the order of their ids, or nothing if it is no graph."""
    vertices = {}
    for number, line in enumerate(table.lines, 1):
        if not (tag := _VERTEX.match(line)):
            continue
        values = [float(text) for text in table.packed(number, line[tag.end() :].partition("#")[0])]
        planar = tag[1].upper() == "VERTEX_SE2"
        if len(values) != (4 if planar else 8) or not np.isfinite(values).all():
            raise table.fault(number, f"is not an id and `{'x y yaw' if planar else 'x y z qx qy qz qw'}`")
        key, *row = values
        if key in vertices:
            raise table.fault(number, "repeats the id of another vertex")
        vertices[key] = [*row[:2], 0, 0, 0, np.sin(row[2] / 2), np.cos(row[2] / 2)] if planar else row
    if not vertices:
        return None
    if hints.pair_by == "number" and sorted(vertices) != list(range(len(vertices))):
        raise HetprError(f"the vertices of {table.path} are not numbered 0, 1, 2; use `--pair-by order`")
    return None, np.array([vertices[key] for key in sorted(vertices)])


def cloud_poses(path: Path) -> tuple[list[int] | None, Array]:
    """Return the stamps and rows of a transformations.pcd. One saved as text has lost its stamps' digits."""
    if not path.is_file():
        raise HetprError(f"there is no file {path}; check the path")
    records, wanted = read_fields(path), [*"xyz", *ANGLES]
    if not set(wanted) <= set(names := records.dtype.names or ()) or not len(records):
        raise HetprError(
            f"{path} holds no poses with an orientation; give LIO-SAM's transformations.pcd, "
            "whose fields are x y z roll pitch yaw time"
        )
    with np.errstate(invalid="ignore"):
        values = np.column_stack([records[name] for name in wanted]).astype(np.float64)
    if not (sound := np.isfinite(values).all(axis=1)).all():
        raise HetprError(f"pose {sound.argmin() + 1} of {path} is not finite; save the map again")
    turns = scipy.spatial.transform.Rotation.from_euler("xyz", values[:, 3:]).as_quat()
    seconds = records["time"].tolist() if "time" in names else [-1.0]
    stamped = seconds[0] >= 0 and all(first < second for first, second in pairwise([*seconds, _LATEST]))
    return [round(s * 1e9) for s in seconds] if stamped else None, np.column_stack([values[:, :3], turns])
