"""One LiDAR frame."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..errors import HetprError
from ..support.kernels import Array
from .point_times import TIME_FIELDS, seconds_after
from .records import usable_points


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

    def thinned(self, most: int) -> "Scan":
        """Keep every so-many-th point. The stride is odd, or it would pick the same few beams each time."""
        return replace(self, records=self.records.reshape(-1)[:: self.records.size // most | 1])

    def points(self) -> Array:
        """Return the usable returns as float32 rows of x, y, z and intensity."""
        return usable_points(self.records, np.float32, None, self.livox)[0]

    def timed_points(self) -> tuple[Array, Array | None]:
        """Return the usable returns, and their seconds after the stamp if they carry usable times."""
        name = next((name for name in TIME_FIELDS if name in self.fields), None)
        points, times = usable_points(self.records, np.float32, name, self.livox)
        if name is None or not len(points):
            return points, None
        return points, seconds_after(times, self.records.dtype[name], self.stamp_ns)

    def valid_points(self) -> Array:
        """Return every finite point off the origin as float64 rows, even those that a Livox calls noise."""
        return usable_points(self.records, np.float64, None, livox=False)[0]


def is_livox(fields: tuple[str, ...] | list[str]) -> bool:
    return "tag" in fields and "line" in fields
