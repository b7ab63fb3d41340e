"""Scans, odometry and priors in; one estimate for each scan out. `Localizer.update` is the main loop."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..geometry.region import Region
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, nearest_rigid
from ..maps.map import Map
from ..motion.body import without_body
from ..motion.odometer import Motion, Odometer
from ..reasons import BLIND, CARRIED, DRIFTED, INTERRUPTED, OUT_OF_ORDER, OUTVOTED, UNCONFIRMED
from ..recognizer import Recognition, Recognizer
from ..scans.aggregation import prepared
from ..scans.scan import Scan
from ..scans.windows import Window
from ..settings import Settings
from ..support.kernels import Array
from .estimate import LOCALISED, LOST, SEARCHING, Estimate, Prior
from .finder import Finder
from .frames import COMPARED, Frame, follows_on, tracked_points
from .hypotheses import Hypothesis
from .tracking import Check, Tracker

MOST_DEVIATION = 0.5  # m, of a position that still counts as localised
MOST_COASTING = 0.3  # m, of one that the map no longer bears out at all
BLINK_NS = 10**9  # an interruption this short is no lift ride
BROKEN = 0.6  # share of the usual continuity, below which a scan does not follow on
BUILTIN_DOUBT = 3.0  # times a robot's odometry's errors, which ours has
UNKNOWN_DOUBT = 20.0  # and a step that is guessed from the one before


class Localizer:
    """Finds a stream of scans in a map, and keeps them found. One thread at a time may call it.

    Time is the stamps of its input, so that without a `searcher` a recording always gives the same estimates.
    """

    def __init__(
        self,
        map: Map | str | Path,
        settings: Settings | None = None,
        searcher: Executor | None = None,
        search_period: float = 0.0,
    ) -> None:
        """With a `searcher`, a pool of threads, searches run there and do not hold up `update`. They start
        at least `search_period` seconds apart.
        """
        self.recognizer = Recognizer(map, replace(settings or Settings(), verify=True))
        self._settings, self._finder = (
            self.recognizer.settings,
            Finder(self.recognizer, searcher, search_period),
        )
        self._window, self._odometer = Window(self._settings), Odometer()
        self._recent: deque[Frame] = deque(maxlen=COMPARED)
        # Along the path: this pose and the last, the latest step, and the metres so far.
        self._pose, self._before, self._step, self._travelled = np.eye(4), np.eye(4), np.eye(4), 0.0
        self._tracker: Tracker | None = None  # it outlives its status by a blink
        self.reset()

    def reset(self) -> None:
        """Forget the pose and the priors, and search afresh."""
        self._tracker, self._status, self._reason = None, SEARCHING, UNCONFIRMED
        self._finder.forget()

    def add_prior(self, prior: Prior | Region) -> None:
        """Say roughly where the sensor is at the next scan."""
        self._finder.add_prior(prior)

    def update(self, scan: Scan, odometry: Trajectory | None = None) -> Estimate:
        """Take the next scan. `odometry` are the LiDAR's poses around its stamp; without, ours stands in."""
        scan = without_body(scan, self._settings)
        if not self._window.push(scan):
            status = LOST if self._status == LOCALISED else self._status
            return Estimate(scan.stamp_ns, status, OUT_OF_ORDER, Motion(None, None, False), scan.points())
        if self._window.fault:
            self._odometer, self._tracker = Odometer(), None
            self._break(INTERRUPTED)
        motion = self._odometer.advance(scan, odometry)
        frame = self._follow(scan, motion)
        if frame.blind:
            self._lose(BLIND)
            return Estimate(scan.stamp_ns, self._status, BLIND, motion, frame.points)

        if not (self._tracker and self._track(self._tracker, frame)):
            self._gather(frame, motion)
        self._recent.append(frame)
        self._finder.add(frame, self._window.size)
        tracked = self._tracker
        answer = self._search(frame)

        if not self._tracker or self._status != LOCALISED:
            return Estimate(scan.stamp_ns, self._status, self._reason, motion, frame.points, search=answer)
        pose, covariance, anew = (
            self._tracker.filter.pose,
            self._tracker.covariance,
            self._tracker is not tracked,
        )
        return Estimate(scan.stamp_ns, LOCALISED, "", motion, frame.points, pose, covariance, anew, answer)

    def replay(self, scans: Iterable[Scan], odometry: Trajectory | None = None) -> Iterator[Estimate]:
        """Yield an estimate for each scan of a recording."""
        return (self.update(scan, odometry) for scan in scans)

    def warm_up(self) -> None:
        """Compile or load every kernel that a stream needs, by following one of the map's own places."""
        self.recognizer.warm_up()
        lidar_map, odometer = self.recognizer.map, Odometer()
        points, pose = lidar_map.cloud(place := len(lidar_map) // 2, self._settings), lidar_map.poses[place]
        frames = []
        for stamp_ns in (0, 10**8):
            poses = odometer.advance(scan := Scan.from_array(points, stamp_ns), None).poses
            frames.append(Frame(scan, poses, tracked_points(scan, poses, True, np.inf), np.eye(4), 0, None))
        if not frames[0].blind:
            tracker = Tracker(
                self.recognizer.searcher.maps, Hypothesis(pose, place, 0), frames[0], np.eye(6), 0
            )
            tracker.filter.predict(np.eye(4))
            tracker.fuse(frames[1], tracker.register(frames[1], []))
            follows_on(frames[1], frames[:1], 0)

    def _follow(self, scan: Scan, motion: Motion) -> Frame:
        """Move along the path by a scan's motion, and return the scan as a frame there."""
        if self._tracker and self._status != LOCALISED and _ns_since(self._tracker.frames, scan) > BLINK_NS:
            self._tracker = None
        points = tracked_points(scan, motion.poses, self._settings.deskew, self._settings.max_range)
        floor = self._tracker.floor if self._tracker else self._finder.floor_at(self._pose)

        def after(step: Array) -> Frame:
            pose, travelled = (
                nearest_rigid(self._pose @ step),
                self._travelled + float(np.linalg.norm(step[:3, 3])),
            )
            turned = None if floor is None else np.append(floor[:3] @ step[:3, :3], floor[3])
            return Frame(scan, motion.poses, points, pose, travelled, turned)

        step = self._step if motion.step is None else motion.step
        doubt = UNKNOWN_DOUBT if motion.step is None else 1.0 if motion.supplied else BUILTIN_DOUBT
        frame = after(step)
        if motion.leap is not None and self._recent:
            leapt, last = after(motion.leap), self._recent[-1]
            if (leapt.continuity(last) or 0) > (frame.continuity(last) or 0):
                frame, step, doubt = leapt, motion.leap, BUILTIN_DOUBT
        if self._tracker:
            self._tracker.filter.predict(step, doubt)
        self._before, self._pose, self._travelled = self._pose, frame.pose, frame.travelled
        return frame

    def _track(self, tracker: Tracker, frame: Frame) -> bool:
        """Correct the pose by a frame, and return whether the frame bears the pose out."""
        unbroken, T_map_path = self._status == LOCALISED, tracker.hypothesis.T_map_path
        guesses = [
            T_map_path @ self._before,
            T_map_path @ self._before @ self._step,
        ]  # should the odometry slip
        check = tracker.register(frame, guesses if unbroken else [])
        if not (verdict := tracker.bears_out(frame, check, unbroken)):
            self._lose(BLIND if verdict is None else CARRIED)
            if unbroken and verdict is not None:
                self._break(CARRIED)
            return False
        self._fuse(tracker, frame, check)
        if tracker.deviation > (MOST_DEVIATION if tracker.supported(check) else MOST_COASTING):
            self._lose(DRIFTED)
            self._tracker = None
        elif not unbroken:
            self._finder.adopt(tracker.hypothesis)
            self._status = LOCALISED
        return self._tracker is not None

    def _fuse(self, tracker: Tracker, frame: Frame, check: Check) -> None:
        tracker.fuse(frame, check)
        self._pose = frame.pose = inverse(tracker.hypothesis.T_map_path) @ tracker.filter.pose
        self._step = inverse(self._before) @ self._pose

    def _gather(self, frame: Frame, motion: Motion) -> None:
        """Start the search afresh if a frame does not follow on from those before it."""
        follows = follows_on(frame, self._recent, BROKEN)
        blinded = self._reason == BLIND and _ns_since(self._recent, frame.scan) > BLINK_NS
        if self._recent and (
            follows is False or blinded or (follows is None and motion.step is None and motion.leap is None)
        ):
            self._break(self._reason)
        self._step = self._step if motion.step is None else motion.step
        prepared(frame.scan, self._settings)  # now, rather than all at once in a search

    def _search(self, frame: Frame) -> Recognition | None:
        """Start a search if one is due, and act on one that has ended."""
        if not (found := self._finder.poll(frame)):
            return None
        answer, confirmed, outvoted = found
        if outvoted:
            self._lose(OUTVOTED)
            self._tracker = None
        if confirmed and confirmed.fit:
            fit, maps = confirmed.fit, self.recognizer.searcher.maps
            self._tracker = tracker = Tracker(maps, confirmed, frame, 4 * fit.covariance, fit.sample.height)
            self._fuse(tracker, frame, tracker.register(frame, []))
            self._status = LOCALISED
        elif self._status == SEARCHING:
            self._reason = answer.reason or UNCONFIRMED
        return answer

    def _lose(self, reason: str) -> None:
        """The old pose is now one hypothesis among others."""
        if self._status == LOCALISED:
            self._status, self._reason = LOST, reason
            self._finder.release()
        elif reason == BLIND:
            self._reason = reason

    def _break(self, reason: str) -> None:
        """Nothing before a break is merged with what follows."""
        self._lose(reason)
        self._recent.clear()
        self._odometer.restart()
        self._finder.restart(self._finder.leader, keep_priors=reason == INTERRUPTED)


def _ns_since(frames: Sequence[Frame], scan: Scan) -> int:
    return scan.stamp_ns - frames[-1].scan.stamp_ns if frames else 0
