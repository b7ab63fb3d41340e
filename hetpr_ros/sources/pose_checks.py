"""Poses that are on another clock than the scans, or that are not poses in metres at all.

Each check first looks at the poses alone, and asks the scans only if they are suspect, as that takes seconds.
"""

import logging
from collections.abc import Callable

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import FASTEST, Trajectory
from .poses.pose_columns import NOT_ENOUGH
from .poses.pose_frames import LEAST_TRAVEL, looks_along_z
from .scans import Clock
from .steps import LEAST_DEGREES, Steps, angles

log = logging.getLogger(__name__)

OTHER_CLOCK_NS = 1_500_000_000  # more than a driver delays a scan, or a localiser post-dates a pose
LEAP_SECONDS = (18, 19, 37)  # between any two of UTC, GPS time and TAI, which PTP counts
LATENCY_NS = 400_000_000  # by which an offset that record times give may be off
SEARCH_STEP_NS = 10_000_000
COVERED = 0.98  # share of the scans
STILL_METRES = 0.5  # poses within this of each other may be degrees of latitude and longitude
STILL_RADIANS = 1e-4  # and poses within this have no orientation
WRONG_SCALE = 3.0  # times the scans' own motion; no odometry is that far off
WRONG_AXES = np.cos(np.radians(60))  # between the directions in which the scans and the poses move


def other_clock(poses: Trajectory, clock: Clock, scans: Clock, first_ns: int, last_ns: int) -> int:
    """Return the offset that record times suggest from some poses' clock to that of scans, or else 0."""
    offset_ns = scans.lead_ns - clock.lead_ns
    overlap = poses.stamps_ns[0] + offset_ns <= last_ns and poses.stamps_ns[-1] + offset_ns >= first_ns
    return offset_ns if abs(offset_ns) > OTHER_CLOCK_NS and overlap else 0


def on_the_scans_clock(poses: Trajectory, offset_ns: int, steps: Steps) -> Trajectory:
    """Return poses moved by about the offset that record times suggest, unless the scans tell against it."""
    whole = round(offset_ns / 1e9)
    if exact := abs(whole) in LEAP_SECONDS and abs(offset_ns - whole * 10**9) < LATENCY_NS:
        moved = _shifted(poses, whole * 10**9)
    else:
        moved = _shifted(poses, offset_ns)
        nearby = (_shifted(moved, shift) for shift in range(-LATENCY_NS, LATENCY_NS + 1, SEARCH_STEP_NS))
        if steps.prefer(best := min(nearby, key=steps.misfit), moved):
            moved = best
    before, after = (float(found.covering(steps.stamps_ns).mean()) for found in (poses, moved))
    likely = after > 2 * before or (exact and (before < COVERED or after >= before))
    if offset_ns and not (steps.prefer(moved, poses) or (likely and not steps.prefer(poses, moved))):
        return poses
    if seconds := (moved.stamps_ns[0] - poses.stamps_ns[0]) / 1e9:
        log.warning("the clock of %s is not that of the scans; adding %+.2f s to it", poses.name, seconds)
    return moved


def check_motion(poses: Trajectory, steps: Callable[[], Steps]) -> None:
    """Refuse poses in degrees or millimetres, without orientation, or along a camera's axes."""
    if len(poses.rows) < 2:
        return
    matrices = poses.at(poses.stamps_ns)
    speeds = np.linalg.norm(np.diff(poses.rows[:, :3], axis=0), axis=1) / np.diff(poses.stamps_ns) * 1e9
    unscaled = np.ptp(poses.rows[:, :2], axis=0).max() < STILL_METRES or np.percentile(speeds, 75) > FASTEST
    unturned = angles(np.linalg.inv(matrices[0]) @ matrices).max() < STILL_RADIANS
    optical = looks_along_z(matrices)
    if not (unscaled or unturned or optical):
        return
    seen, claimed = steps().compared(poses)
    if not len(seen):
        return
    moves = seen[:, :3, 3], claimed[:, :3, 3]
    true, given = (float(np.linalg.norm(move, axis=1).mean()) for move in moves)
    if unscaled and true > LEAST_TRAVEL and not true / WRONG_SCALE < given < true * WRONG_SCALE:
        raise HetprError(
            f"where the scans move by {true:.1f} m, the poses of {poses.name} move by {given:.2g}; "
            "give positions in metres, not in degrees of latitude and longitude or in another unit"
        )
    if unturned and np.degrees(np.percentile(angles(seen), 75)) > LEAST_DEGREES:
        raise HetprError(f"the scans turn, but the orientation of {poses.name} never changes; {NOT_ENOUGH}")
    alike = np.sum(moves[0] * moves[1]) / max(np.linalg.norm(moves, axis=2).prod(axis=0).sum(), 1e-9)
    if optical and true > LEAST_TRAVEL and alike < WRONG_AXES:
        raise HetprError(
            f"the poses of {poses.name} and the scans disagree on which of their axes points forward; "
            "give a camera's poses as a file, with `--pose-frame camera --calibration FILE`"
        )


def _shifted(poses: Trajectory, offset_ns: int) -> Trajectory:
    return Trajectory(poses.stamps_ns + offset_ns, poses.rows, poses.name, poses.frames)
