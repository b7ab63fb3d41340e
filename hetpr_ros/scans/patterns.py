"""Telling from its frames whether a LiDAR needs several to see what is around it."""

import numpy as np

from ..support.kernels import Array
from .scan import Scan

KEYFRAMES_NS = 200_000_000  # frames this far apart were picked and thinned by a SLAM system
BEARING = np.radians(1.0)
ELEVATION = np.radians(0.1)
REPEATED = 0.6  # share of a frame's directions that the one before had too, if the pattern is fixed
LEAST_POINTS = 200


def fills_in(before: Scan, scan: Scan) -> bool | None:
    """Return whether a frame looks in other directions than the one before; None if they cannot show it."""
    if scan.stamp_ns - before.stamp_ns >= KEYFRAMES_NS:
        return False
    earlier, later = _directions(before), _directions(scan)
    if min(len(earlier), len(later)) < LEAST_POINTS:
        return None
    return bool(np.isin(later, earlier).mean() < REPEATED)


def _directions(scan: Scan) -> Array:
    x, y, z, _ = scan.points().T
    rows, columns = np.rint(np.arctan2(z, np.hypot(x, y)) / ELEVATION), np.rint(np.arctan2(y, x) / BEARING)
    return (rows * 1000 + columns).astype(np.int32)
