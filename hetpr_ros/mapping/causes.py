"""Why poses differ from the motion that the scans show: each usual mistake is undone, and the best kept."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, rigid, separation
from ..support.kernels import Array

EXPLAINED = 0.4  # share of the misfit that may remain once its cause is undone
LEAST_TELLING = 5  # steps that a cause must account for
STEADY = 0.3  # m; steps that differ less from each other are of one speed and curve
AS_GOOD = 1.3  # a simpler cause is preferred if it leaves no more than so many times the best one's misfit
LONGEST_OFFSET = 120.0  # s between two clocks; beyond it the poses seldom cover the scans
OFFSET_STEP = 0.1  # s
# Less than these is usual, and harms little.
LEAST_OFFSET = 0.15  # s; a stamp may be of either end of a sweep
LEAST_MOUNT = (0.5, 3.0)  # metres and degrees; a SLAM system may give its IMU's poses
LEAST_SCALE_ERROR = 0.1
LEAST_TURN = 0.002  # rad; poses that turn less have no orientation
REGISTRATION_NOISE = 0.2  # m
MOUNT_PULL = 0.1  # m of misfit for each metre of a mounting, which settles what the motion does not show
UNKNOWN_CAUSE = (
    "check that the poses are the LiDAR's own (--pose-frame, --quaternion), in metres, and on the "
    "scans' clock; "
    "give odometry that drifts with --odometry"
)


class Motions(NamedTuple):
    """How the sensor moved between pairs of stamps, by its scans."""

    first_ns: Array
    last_ns: Array
    steps: Array
    lever: float  # m; the range at which a turn counts

    @classmethod
    def joined(cls, parts: Sequence["Motions"]) -> "Motions":
        first, last, steps, levers = zip(*parts, strict=True)
        return cls(np.concatenate(first), np.concatenate(last), np.concatenate(steps), levers[0])

    def given(self, poses: Trajectory, offsets_ns: Array | int = 0) -> Array:
        """Return the same steps as some poses have them."""
        return np.linalg.solve(poses.at(self.first_ns + offsets_ns), poses.at(self.last_ns + offsets_ns))

    def errors(self, steps: Array) -> Array:
        """Return, for each of some steps, metres whose norm is how far it misplaces a typical point."""
        weights = [self.lever / np.sqrt(2)] * 3 + [1]
        errors = (steps - self.steps)[..., :3, :] * weights
        return errors.reshape(*errors.shape[:-2], 12)

    def misfits(self, poses: Trajectory) -> Array:
        return self.misfits_of(self.given(poses))

    def misfits_of(self, steps: Array) -> Array:
        return np.linalg.norm(self.errors(steps), axis=-1)


def explain(motions: Motions, poses: Trajectory) -> str:
    """Return the likely cause with its remedy, or nothing if no usual mistake accounts for the misfit."""
    given = motions.given(poses)
    if _turns(given).max() < LEAST_TURN and np.abs(_turns(motions.steps)).max() > 20 * LEAST_TURN:
        return "the poses have no orientation; give full poses, or leave them out and let the scans give them"
    before, causes = motions.misfits_of(given), []
    for after, words in *_scale(motions, given), *_clock(motions, poses), _mounting(motions, given):
        # A straight stretch may fit either way, and then tells nothing.
        telling = np.isfinite(after) & (np.fmax(before, after) > REGISTRATION_NOISE)
        if telling.sum() >= LEAST_TELLING:
            causes.append((float(_typical(after[telling]) / _typical(before[telling])), words))
    best = min((left for left, _ in causes), default=1.0)
    return next(words for left, words in causes if left <= AS_GOOD * best) if best < EXPLAINED else ""


def _typical(misfits: Array) -> Array:
    """Return a mean, over the last axis, that a few steps which were registered wrongly do not rule."""
    known = np.isfinite(misfits)
    return (np.sqrt(np.where(known, misfits, 0)).sum(axis=-1) / np.maximum(known.sum(axis=-1), 1)) ** 2


def _turns(steps: Array) -> Array:
    return np.abs(scipy.spatial.transform.Rotation.from_matrix(steps[:, :3, :3]).as_rotvec())


def _scale(motions: Motions, given: Array) -> Iterator[tuple[Array, str]]:
    ratio = np.linalg.norm(given[:, :3, 3]) / max(np.linalg.norm(motions.steps[:, :3, 3]), 1e-9)
    if abs(ratio - 1) > LEAST_SCALE_ERROR:
        scaled = rigid(given[:, :3, :3], given[:, :3, 3] / ratio if ratio > 1e-3 else motions.steps[:, :3, 3])
        words = f"the poses move {ratio:.2g} times as far as the scans do; give their positions in metres"
        yield motions.misfits_of(scaled), words


def _clock(motions: Motions, poses: Trajectory) -> Iterator[tuple[Array, str]]:
    if motions.misfits_of(motions.steps[0]).max() < STEADY:  # then any steady part of the poses would fit
        return

    def each(offsets: Array) -> Array:
        offsets_ns = (offsets[:, None] * 1e9).astype(np.int64)
        known = poses.covering(motions.first_ns + offsets_ns) & poses.covering(motions.last_ns + offsets_ns)
        return np.where(known, motions.misfits_of(motions.given(poses, offsets_ns)), np.nan)

    def left(offsets: Array) -> Array:
        misfits = each(offsets)
        return np.where(np.isfinite(misfits).mean(axis=1) >= 0.5, _typical(misfits), np.inf)

    offsets = np.arange(-LONGEST_OFFSET, LONGEST_OFFSET, OFFSET_STEP)
    misfits = left(offsets)
    # A route may repeat itself, so the nearest of the good offsets is taken.
    good = (
        (misfits <= AS_GOOD * misfits.min())
        & (misfits <= np.roll(misfits, 1))
        & (misfits <= np.roll(misfits, -1))
    )
    offsets = min(offsets[good], key=abs) + np.linspace(-OFFSET_STEP, OFFSET_STEP, 21)
    offset = offsets[left(offsets).argmin()]
    words = (
        f"the poses' clock is about {abs(offset):.2f} s {'ahead of' if offset > 0 else 'behind'} the scans'; "
        "put both on one clock, or leave the poses out and let the scans give them"
    )
    yield each(np.array([offset]))[0], words if abs(offset) > LEAST_OFFSET else ""


def _mounting(motions: Motions, given: Array) -> tuple[Array, str]:
    rotation = scipy.spatial.transform.Rotation

    def mounted(mount: Array) -> Array:
        T_given_lidar = rigid(rotation.from_rotvec(mount[3:]).as_matrix(), mount[:3])
        return inverse(T_given_lidar) @ given @ T_given_lidar

    def errors(mount: Array) -> Array:
        return np.append(motions.errors(mounted(mount)), MOUNT_PULL * mount)

    starts = [np.append(np.zeros(3), turn) for turn in rotation.create_group("T").as_rotvec()]
    starts.sort(key=lambda start: np.sum(errors(start) ** 2))
    fits = [
        scipy.optimize.least_squares(
            errors, start + 1e-3, loss="soft_l1", f_scale=REGISTRATION_NOISE, max_nfev=30
        )
        for start in starts[:4]
    ]
    mount = min(fits, key=lambda fit: fit.cost).x
    turn = rotation.from_rotvec(mount[3:]).as_matrix()
    metres, degrees = separation(np.eye(4), rigid(turn, mount[:3]))
    words = (
        f"the poses are of another frame, about {metres:.1f} m and {degrees:.0f} degrees from the LiDAR's; "
        "record /tf_static and name that frame with --pose-frame, or give the LiDAR's own poses"
    )
    if turn[2, 0] > 0.9:  # the LiDAR's forward axis is their z
        words = (
            "the poses are in a camera's axes, with z forward; add --pose-frame camera and its --calibration"
        )
    return motions.misfits_of(mounted(mount)), words if np.greater(
        (metres, degrees), LEAST_MOUNT
    ).any() else ""
