"""What a map's self-check reports."""

from dataclasses import dataclass, field
from typing import Any

SEAM_METRES = (
    1.0,
    5.0,
)  # by which two passes may disagree, as an INS's do: in the tightest site, and in a street
SEAM_PER_RANGE = 0.6  # between those, this share of a typical return's range
LEAST_CHECKED = 40  # points; fewer say little, so the missing ones count as seen


@dataclass
class Findings:
    figures: dict[str, Any] = field(default_factory=dict)
    weak: list[list[float]] = field(default_factory=list)  # stretches, by their first and last metre of path
    fault: str = ""  # why the map is not fit for use, and the remedy

    def __or__(self, other: "Findings") -> "Findings":
        return Findings(self.figures | other.figures, self.weak + other.weak, self.fault or other.fault)


def widest_seam(typical_range: float) -> float:
    return min(max(SEAM_PER_RANGE * typical_range, SEAM_METRES[0]), SEAM_METRES[1])


def conflict(through: float, seen: float) -> float:
    """Return the share of some points that a scan saw through, of those that it could check."""
    return float(through / max(through + seen, LEAST_CHECKED))
