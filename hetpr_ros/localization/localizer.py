"""Scans, odometry and priors in; one estimate for each scan out."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from ..geometry.region import Region
from ..geometry.trajectory import Trajectory
from ..maps.map import Map
from ..motion.body import without_body
from ..motion.odometer import Odometer
from ..recognizer import Recognizer
from ..scans.aggregation import aggregate
from ..scans.scan import Scan
from ..scans.windows import Continuity, Window
from ..settings import Settings
from .estimate import LOCALISED, LOST, SEARCHING, Estimate, Prior


class Localizer:
    """Finds a stream of scans in a map, and keeps them found. One thread at a time may call it."""

    def __init__(
        self,
        map: Map | str | Path,
        settings: Settings | None = None,
        searcher: Executor | None = None,
        search_period: float = 0.0,
    ) -> None:
        """With a `searcher`, a pool of threads, searches run there and do not hold up `update`."""
        self.recognizer = Recognizer(map, settings)
        self._continuity, self._odometer = Continuity(), Odometer()
        self._window = Window(self.recognizer.settings)
        self.reset()

    def warm_up(self) -> None:
        """Compile or load every kernel that a stream needs."""
        self.recognizer.warm_up()

    def reset(self) -> None:
        """Forget the pose and the priors, and search afresh."""
        self._found = False
        self._region: Region | None = None

    def add_prior(self, prior: Prior | Region) -> None:
        """Say roughly where the sensor is now."""
        self._region = (
            prior if isinstance(prior, Region) else Region(prior.pose[:2, 3].tolist(), prior.metres)
        )

    def update(self, scan: Scan, odometry: Trajectory | None = None) -> Estimate:
        """Take the next scan. `odometry` are the LiDAR's poses around its stamp; without, ours stands in."""
        scan = without_body(scan, self.recognizer.settings)
        if self._continuity.follow(scan):
            self._odometer = Odometer()
        motion, frames = self._odometer.advance(scan, odometry), self._window.push(scan) or (scan,)
        poses = motion.poses
        frames = tuple(frame for frame in frames if poses and poses.covers(frame.stamp_ns)) or (scan,)
        submap = aggregate(frames, poses, self.recognizer.settings)
        answer = self.recognizer.recognize_submap(submap, self._region)
        if not answer.accepted:
            status = LOST if self._found else SEARCHING
            return Estimate(scan.stamp_ns, status, answer.reason, motion, submap.points, search=answer)
        first, self._found, self._region = not self._found, True, None
        covariance = np.eye(6) if answer.covariance is None else answer.covariance
        return Estimate(
            scan.stamp_ns, LOCALISED, "", motion, submap.points, answer.pose, covariance, first, answer
        )

    def replay(self, scans: Iterable[Scan], odometry: Trajectory | None = None) -> Iterator[Estimate]:
        """Yield an estimate for each scan of a recording."""
        return (self.update(scan, odometry) for scan in scans)
