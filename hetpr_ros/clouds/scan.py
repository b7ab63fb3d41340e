"""One LiDAR frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import HetprError
from ..kernels import Array, kernel

INTENSITY_FIELDS = ("intensity", "reflectivity")
TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset_ns")
LONGEST_SWEEP = 1.5  # seconds; point times that lie further from the stamp are not trusted


@dataclass(frozen=True)
class Scan:
    """A frame in the sensor's coordinates. `records` is a structured view of the driver's own bytes."""

    stamp_ns: int
    records: Array
    frame_id: str = ""
    livox: bool = False

    def __post_init__(self) -> None:
        if not {"x", "y", "z"} <= set(self.fields):
            raise HetprError(
                f"the cloud has no x, y and z fields, only: {', '.join(self.fields) or 'none'}; "
                "choose a source of Cartesian points"
            )

    @classmethod
    def from_array(cls, points: ArrayLike, stamp_ns: int = 0) -> "Scan":
        """Wrap rows of x, y, z and, optionally, intensity."""
        table = np.ascontiguousarray(points, np.float32)
        if table.ndim != 2 or table.shape[1] not in (3, 4):
            raise HetprError(f"points have shape {table.shape}; give one row of x, y, z[, intensity] each")
        names = ("x", "y", "z", "intensity")[: table.shape[1]]
        return cls(int(stamp_ns), table.view([(name, np.float32) for name in names])[:, 0])

    @property
    def fields(self) -> tuple[str, ...]:
        return self.records.dtype.names or ()

    def points(self) -> Array:
        """Return the valid returns as float32 rows of x, y, z and intensity."""
        return self._valid()[0]

    def timed_points(self) -> tuple[Array, Array | None]:
        """Return the valid returns, and their seconds after the stamp if they carry usable times."""
        points, kept = self._valid()
        name = next((name for name in TIME_FIELDS if name in self.fields), None)
        if name is None or not len(points):
            return points, None
        return points, _seconds_after(self.records[name].reshape(-1)[kept], self.stamp_ns)

    def _valid(self) -> tuple[Array, Array]:
        table = np.empty((*self.records.shape, 4), np.float32)
        intensity = next((self.records[name] for name in INTENSITY_FIELDS if name in self.fields), 0)
        with np.errstate(over="ignore", invalid="ignore"):
            for column, values in enumerate([*(self.records[name] for name in "xyz"), intensity]):
                table[..., column] = values
        table = table.reshape(-1, 4)
        kept = _compact(table)
        return table[: len(kept)], kept


def _seconds_after(times: Array, stamp_ns: int) -> Array | None:
    """Convert point times, which drivers give in seconds or nanoseconds, from the stamp or the epoch."""
    first, last = float(times.min()), float(times.max())
    units = (1.0, 1e-9) if times.dtype.kind == "f" else (1e-9,)
    for unit in units:
        for origin in (0.0, stamp_ns * 1e-9):
            if -LONGEST_SWEEP < first * unit - origin < last * unit - origin < LONGEST_SWEEP:
                return times.astype(np.float64) * unit - origin
    return None


@kernel
def _compact(points: Array) -> Array:
    """Move the finite, non-zero points to the front, and return the rows that they came from."""
    kept = np.empty(len(points), np.int64)
    count = 0
    for i in range(len(points)):
        size = abs(points[i, 0]) + abs(points[i, 1]) + abs(points[i, 2])
        for column in range(3):
            points[count, column] = points[i, column]
        points[count, 3] = points[i, 3] if np.isfinite(points[i, 3]) else 0
        kept[count] = i
        count += 0 < size < np.inf
    return kept[:count]
