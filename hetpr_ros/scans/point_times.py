"""Point times, as seconds after the stamp of their cloud."""

import numpy as np

from ..support.kernels import Array

TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset_ns")
LONGEST_SWEEP = 1.5  # seconds; point times that lie further from the stamp are not trusted
# Seconds in each unit of point time, and the shortest and longest sweep that it may then describe. The units
# that no common driver uses count only if they give an ordinary sweep.
_UNITS = ((1.0, 0.0, LONGEST_SWEEP), (1e-3, 0.02, 0.25), (1e-6, 0.02, 0.25), (1e-9, 1e-6, LONGEST_SWEEP))


def seconds_after(times: Array, kind: np.dtype, stamp_ns: int) -> Array | None:
    """Convert point times in place. Drivers differ in the unit, and in the moment that they count from."""
    clock = _clock(float(times.min()), float(times.max()), kind, stamp_ns)
    if clock is None:  # perhaps only a few are garbage
        spare = len(times) // 100 + 1
        first, last = np.sort(times)[[min(spare, len(times) - 1), max(len(times) - 1 - spare, 0)]].tolist()
        if (clock := _clock(first, last, kind, stamp_ns)) is None:
            return None
        np.fmin(np.fmax(times, first, out=times), last, out=times)
    times *= clock[0]
    if clock[1]:
        times -= clock[1]
    return times


def _clock(first: float, last: float, kind: np.dtype, stamp_ns: int) -> tuple[float, float] | None:
    """Return the seconds in a unit, and the stamp's time on the points' clock."""
    for unit, shortest, longest in _UNITS if kind.kind == "f" else _UNITS[1:]:
        start, end = first * unit, last * unit
        if not shortest < end - start < longest:
            continue
        origins = [0.0, stamp_ns * 1e-9]
        if kind.itemsize == 8:
            # Such times are mostly absolute. Drivers that write them stamp a cloud at its first point, which
            # is all that there is to go by if the stamp is on another clock.
            origins = [*(origins[::-1] if abs(start - origins[1]) < abs(start) else origins), start]
        for origin in origins:
            if start - origin > -LONGEST_SWEEP and end - origin < LONGEST_SWEEP:
                return unit, origin
    return None
