"""Keeping a known pose: each scan is predicted, registered to the map around it, checked and fused."""

from collections import deque
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from ..geometry.transforms import inverse, separation
from ..geometry.voxels import pick
from ..scene.alignment import align, constraints
from ..scene.rays import HIT, LOOSE, SHORT, UNKNOWN, ray_ends
from ..support.kernels import Array
from ..verification.covariance import CORRELATION, MAP_ERROR, in_map
from ..verification.local_maps import LocalMap, LocalMaps
from ..verification.measure import LOOSE_DEVIATION, NO_PRIOR
from .filter import PoseFilter
from .frames import COMPARED, LEAST_POINTS, Frame, follows_on
from .hypotheses import Hypothesis

RAISED_POINTS = 450
GROUND_POINTS = 100
ARM = 6.0  # m
SLACK = 0.5  # m by which a predicted pose may leave points off, beyond three of its deviations
MOST_SLACK = 1.5
LOYALTY = 4.0  # m by which a place must be nearer than the one in use, to replace it
# A scan's quality is the log odds of its rays' ends, for and against. These weigh them.
LOOSE_RAY = 0.3
UNKNOWN_RAY = 0.2
DOUBT = 0.03  # of the rays, and
DOUBTED_RAYS = 3.0  # so many more, which are taken to miss anyway
SUPPORTED = 0.3  # the least quality at which the map is trusted over the odometry
DROP = 0.6  # in quality, from that of the last few scans, which raises the suspicion of a carry
REMEMBERED = 5
BEYOND_DOUBT = 2.2  # a quality that no other place gives
AS_USUAL = 0.5  # of that drop, within which a scan fits as well as they did
# Shares of the usual continuity that a scan needs: if it fits as they did, and after so many drops or more.
CONTINUITY = (0.65, 0.95)
PLAIN_DROPS = 1.5
UNSUPPORTED_CONTINUITY = 1.1  # to resume where the map shows too little
SURPRISING_TURN = 3.0  # degrees
SLIPPED_TURN = 10.0  # degrees from every guess, which no slip or bump explains


class Check(NamedTuple):
    """A scan, registered from one guess."""

    pose: Array  # T_map_sensor
    rows: Array
    quality: float | None  # None if the scan shows next to no structure
    foreseen: bool  # whether the pose is near any of the guesses


class Tracker:
    def __init__(
        self, maps: LocalMaps, hypothesis: Hypothesis, frame: Frame, covariance: Array, height: float
    ) -> None:
        """`height` is the sensor's above the ground."""
        self.hypothesis, self._maps, self._place, self._height = hypothesis, maps, hypothesis.place, height
        self.filter = PoseFilter(hypothesis.T_map_path @ frame.pose, covariance, maps.map.up)
        self.frames: deque[Frame] = deque(maxlen=COMPARED)  # the last that bore the pose out
        self._qualities: deque[float] = deque(maxlen=REMEMBERED)
        self._contradicted = False  # by any frame since those

    @property
    def floor(self) -> Array:
        return np.append(self._maps.map.up @ self.filter.pose[:3, :3], self._height)

    @property
    def covariance(self) -> Array:
        return self.filter.covariance + np.diag(MAP_ERROR**2)

    @property
    def deviation(self) -> float:
        """Of the position or of a point at ARM from it, in the direction in which that is least certain."""
        covariance = self.filter.covariance
        return float(np.sqrt(np.linalg.eigvalsh([covariance[:3, :3], ARM**2 * covariance[3:, 3:]]).max()))

    def register(self, frame: Frame, others: list[Array]) -> Check:
        """Register a scan at the predicted pose and, unless it fits there as usual, at some other guesses."""
        local, (above, below) = self._local(), (frame.points[part] for part in (frame.raised, ~frame.raised))
        above = above[pick(above, 0.3, RAISED_POINTS)]
        points = np.concatenate([above, below[:: len(below) // GROUND_POINTS + 1]])
        near = min(SLACK + 3 * self.deviation, MOST_SLACK)

        def check(guess: Array, slack: float) -> Check:
            pose, rows = align(local.surfels, points, local.T_local_map @ guess, slack, NO_PRIOR)
            quality, pose = _quality(ray_ends(local.surfels, above, pose)), local.T_map_local @ pose
            gaps = (separation(pose, own) for own in (self.filter.pose, *others))
            return Check(pose, rows, quality, any(gap < near and turn < SLIPPED_TURN for gap, turn in gaps))

        best = check(self.filter.pose, near)
        for guess in others:
            if self._drop(best) < 1 and self._as_predicted(best):
                break
            other = check(guess, MOST_SLACK)
            if other.quality is not None and (
                best.quality is None or other.quality > best.quality + DROP / 3
            ):
                best = other
        return best

    def supported(self, check: Check) -> bool:
        return check.quality is not None and check.quality > SUPPORTED

    def bears_out(self, frame: Frame, check: Check, unbroken: bool) -> bool | None:
        """Return whether the sensor is still where it is taken to be; None if the frame cannot show it.

        The worse a frame fits the map beside the last few, the better it must follow on from them. After a
        frame that did not bear the pose out, the map alone proves nothing: one street fits another.
        """
        verdict = self._verdict(frame, check, unbroken)
        self._contradicted |= verdict is False
        return verdict

    def _verdict(self, frame: Frame, check: Check, unbroken: bool) -> bool | None:
        drop, predicted, supported = self._drop(check), self._as_predicted(check), self.supported(check)
        steady = unbroken and predicted
        if steady and drop < AS_USUAL and check.quality is not None and check.quality > BEYOND_DOUBT:
            return True
        if check.quality is None and self._contradicted:
            return None
        if not unbroken and check.quality is not None and not supported:
            return predicted and bool(follows_on(frame, self.frames, UNSUPPORTED_CONTINUITY))
        # Where the odometry proves wrong, it is no guide along a wall either: a carry may have gone that way.
        if supported and not predicted and _loose(frame, check):
            return False
        drops = drop if unbroken and supported else max(self._fall(check), 1)
        follows = follows_on(frame, self.frames, float(np.interp(drops, [0, PLAIN_DROPS], CONTINUITY)))
        # The odometry may have slipped. But registering makes even another street follow on fairly well.
        slipped = drop < AS_USUAL and check.foreseen and not self._contradicted
        if not follows and slipped and not _loose(frame, check):
            registered = replace(frame, pose=inverse(self.hypothesis.T_map_path) @ check.pose)
            follows = follows_on(registered, self.frames, CONTINUITY[1]) or follows
        return steady if follows is None and drop < 1 else follows

    def _drop(self, check: Check) -> float:
        """Return how much worse than the last few a scan fits the map: from 1, it is suspect."""
        return self._fall(check) if self.supported(check) else np.inf

    def _fall(self, check: Check) -> float:
        if check.quality is None or not self._qualities:
            return 0.0
        return (median(self._qualities) - check.quality) / DROP

    def _as_predicted(self, check: Check) -> bool:
        metres, degrees = separation(check.pose, self.filter.pose)
        return metres < SLACK / 2 + 3 * self.deviation and degrees < SURPRISING_TURN

    def fuse(self, frame: Frame, check: Check) -> None:
        self.frames.append(frame)
        self._contradicted = False
        if check.quality is not None:
            self._qualities.append(check.quality)
        if self.supported(check):
            axes, information = constraints(check.rows, frame.lever, calibrated=True)
            self.filter.correct(
                check.pose, in_map(axes, self._local().T_map_local), information / CORRELATION
            )

    def _local(self) -> LocalMap:
        lidar_map, position = self._maps.map, self.filter.pose[:3, 3]
        if (own := np.linalg.norm(lidar_map.positions[self._place] - position)) > LOYALTY:
            nearest = lidar_map.nearest_place(position)
            if np.linalg.norm(lidar_map.positions[nearest] - position) < own - LOYALTY:
                self._place = nearest
        return self._maps.around(self._place)


def _loose(frame: Frame, check: Check) -> bool:
    """Return whether the surfaces leave a registered pose open in some direction."""
    return bool(constraints(check.rows, frame.lever)[1][0] < CORRELATION / LOOSE_DEVIATION**2)


def _quality(ends: Array) -> float | None:
    hit, loose, short, unknown = np.bincount(ends, minlength=UNKNOWN + 1)[
        [HIT, LOOSE, SHORT, UNKNOWN]
    ].tolist()
    if (rays := hit + loose + short + unknown) < LEAST_POINTS:
        return None
    against = short + LOOSE_RAY * loose + UNKNOWN_RAY * unknown + DOUBT * rays + DOUBTED_RAYS
    return float(np.log((hit + LOOSE_RAY * loose + 1) / against))
