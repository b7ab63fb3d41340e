"""What one cloud tells of the sensor that made it."""

from dataclasses import dataclass

import numpy as np

from ..scans.scan import TIME_FIELDS, Scan

SAMPLE = 4000  # points, which show a field of view to a few degrees
FEWEST = 100  # valid ones among them, below which they show nothing of the sensor
BEARINGS = 72  # sectors in which the width of the view is measured
PANORAMIC = 300.0  # degrees
FLATTEST = 2.0  # degrees of elevation that any 3D LiDAR spans
CAMERA_CONE = 65.0  # degrees from the optical axis, z, that the widest depth cameras see
COLOURS = {"rgb", "rgba"}
DRIVERS_FIELDS = {*TIME_FIELDS, "ring", "line", "channel"}  # which filters and cameras do not write


@dataclass(frozen=True)
class Appearance:
    scan: Scan
    width: float  # of the view, in degrees; 0 if too few points are valid
    height: float
    off_axis: float  # degrees from z, within which nearly all points lie

    @classmethod
    def of(cls, scan: Scan) -> "Appearance":
        x, y, z = scan.thinned(SAMPLE).points()[:, :3].T.astype(np.float64)
        if len(z) < FEWEST:
            return cls(scan, 0.0, 0.0, 0.0)
        seen = np.unique(np.floor(np.arctan2(y, x) / (2 * np.pi) * BEARINGS) % BEARINGS)
        gap = np.diff(seen, append=seen[:1] + BEARINGS).max()
        elevations = np.degrees(np.arctan2(z, np.hypot(x, y)))
        width = (BEARINGS + 1 - gap) * 360 / BEARINGS
        return cls(scan, float(width), float(np.ptp(elevations)), 90 - float(np.percentile(elevations, 1)))

    @property
    def from_driver(self) -> bool:
        return not DRIVERS_FIELDS.isdisjoint(self.scan.fields)

    @property
    def objection(self) -> str:
        """Why this is no 3D LiDAR's cloud, or nothing if it may be."""
        if self.height < FLATTEST:
            return "its points lie in one plane"
        coloured = not COLOURS.isdisjoint(self.scan.fields) and self.width < PANORAMIC
        if not self.from_driver and (coloured or self.off_axis < CAMERA_CONE):
            return "it looks like a depth camera's"
        return ""

    @property
    def rank(self) -> tuple[bool, int, int]:
        """Higher for the better cloud to localise with: a driver's own, then wider, then denser."""
        return self.from_driver, round(self.width / 90), self.scan.records.size.bit_length()

    @property
    def values(self) -> dict[str, object]:
        """The same in words, for the diagnostics."""
        scan = self.scan
        kind = "Livox" if scan.livox else "panoramic" if self.width > PANORAMIC else "narrow"
        fields = " ".join(scan.fields)
        return {
            "sensor": f"{kind}, {scan.records.size} points in {scan.frame_id}, fields {fields}",
            "field_of_view": f"{self.width:.0f} x {self.height:.0f} degrees",
        }
