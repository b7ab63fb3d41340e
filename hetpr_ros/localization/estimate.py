"""What the localiser is told beside its scans, and what it answers."""

from dataclasses import dataclass

from ..motion.odometer import Motion
from ..reasons import CODES
from ..recognizer import Recognition
from ..support.kernels import Array

SEARCHING = "searching"
LOCALISED = "localised"
LOST = "lost"


@dataclass(frozen=True)
class Prior:
    """A rough pose of the sensor at the next scan. The scans must still bear it out."""

    pose: Array  # T_map_sensor
    metres: float = 2.0  # by which it may be off
    degrees: float = 20.0
    planar: bool = False  # whether only x, y and yaw are known, as of a click in RViz
    yaw_only: bool = False  # whether roll and pitch are unknown


@dataclass(frozen=True)
class Estimate:
    """Where the sensor was at one scan. There is a pose only while the status is `localised`."""

    stamp_ns: int
    status: str
    reason: str  # why it is not localised; empty if it is
    motion: Motion
    points: Array  # the scan as it was used, in the sensor's frame
    pose: Array | None = None  # T_map_sensor
    covariance: Array | None = None  # 6 x 6: position, then rotation about the map's axes
    relocalised: bool = False  # whether the pose does not follow on from the one before
    search: Recognition | None = None  # the answer of a search that has ended since the last scan

    @property
    def localised(self) -> bool:
        return self.status == LOCALISED

    @property
    def code(self) -> str:
        """The reason as a word that programs can rely on."""
        return CODES[self.reason]
