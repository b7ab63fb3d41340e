"""Cutting the robot itself out of its scans."""

from dataclasses import replace

import numpy as np

from ..scans.scan import Scan
from ..settings import Settings

OWN_RANGE = "own_range"  # the field of a merged scan that holds each point's distance from its own LiDAR


def without_body(scan: Scan, settings: Settings) -> Scan:
    """Return a scan without the points within `min_range` of their LiDAR, or in the box `body`."""
    if not settings.min_range and not settings.body.spans:
        return scan
    records = scan.records
    with np.errstate(invalid="ignore", over="ignore"):
        xyz = {axis: records[axis].astype(np.float32) for axis in "xyz"}
        own = records[OWN_RANGE] if OWN_RANGE in scan.fields else np.sqrt(sum(v * v for v in xyz.values()))
        dropped = own < settings.min_range
        if spans := settings.body.spans.items():
            dropped |= np.all(
                [(low <= xyz[axis]) & (xyz[axis] <= high) for axis, (low, high) in spans], axis=0
            )
    return replace(scan, records=records[~dropped]) if dropped.any() else scan
