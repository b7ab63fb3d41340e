"""From windows to what the robot is told: poses, corrections, and whether it is lost."""

import time
from dataclasses import dataclass

import numpy as np

from ..geometry.trajectory import Frames
from ..geometry.transforms import inverse
from ..node_options import Options
from ..recognizer import Recognition, Recognizer
from ..scans.aggregation import Submap, aggregate
from ..support.kernels import Array
from .feed import Job
from .odometer import Motion, Odometer

SEARCHING = "searching"
LOCALISED = "localised"
LOST = "lost"
LOST_AFTER = 3.0  # seconds without a pose that a scan bears out
HELD_METRES = 50.0  # of path, for which an earlier answer may stand in for ambiguous ones
UNREGISTERED = np.diag([25.0] * 3 + [0.03] * 3)  # covariance of a method's rough pose: 5 m and 10 degrees


@dataclass(frozen=True)
class Located:
    """A frame's pose in the map, with its covariance: position, then rotation about the map's axes."""

    pose: Array
    covariance: Array

    def moved(self, offset: Array) -> "Located":
        """Return the same for a frame that is fixed to this one."""
        lever = np.eye(6)
        lever[:3, 3:] = np.cross(self.pose[:3, :3] @ offset[:3, 3], np.eye(3))
        return Located(self.pose @ offset, lever @ self.covariance @ lever.T)


@dataclass(frozen=True)
class Correction:
    T_map_odom: Array
    odom_frame: str


@dataclass(frozen=True)
class Outcome:
    answer: Recognition
    submap: Submap
    motion: Motion
    sensor: Located | None  # only if the answer is accepted
    base: Located | None
    correction: Correction | None  # a new one, or the last if this window bears it out


class Tracker:
    """Answers windows, and remembers where the odometry's frame lies in the map."""

    def __init__(self, recognizer: Recognizer, odometer: Odometer, options: Options) -> None:
        self.recognizer, self._odometer, self._options = recognizer, odometer, options
        self._asked = time.monotonic()
        self._confirmed = -np.inf  # when the newest window that bore a pose out arrived
        self._breaks = 0
        self._last: tuple[Correction, Array] | None = None  # and the position in odom since
        self._held = 0.0

    def request(self) -> None:
        """Start afresh: only windows that arrive from now on count."""
        self._asked = time.monotonic()

    @property
    def status(self) -> str:
        if self._confirmed < self._asked:
            return SEARCHING
        patience = max(LOST_AFTER, 2 / self._options.rate)
        fresh = self._options.mode == "on_demand" or time.monotonic() - self._confirmed < patience
        return LOCALISED if fresh else LOST

    def answer(self, job: Job) -> Outcome:
        motion = self._odometer.motion(job)
        submap = aggregate(job.window, motion.poses, self.recognizer.settings)
        answer = self.recognizer.recognize_submap(submap)
        path = motion.reference or motion.poses
        if job.breaks != self._breaks or self.status != LOCALISED:
            self._last, self._breaks = None, job.breaks
        sensor = base = None
        if answer.accepted and answer.pose is not None:
            sensor = Located(answer.pose, UNREGISTERED if answer.covariance is None else answer.covariance)
            frames = Frames(job.window[-1].frame_id.lstrip("/"), self._options.base_frame)
            if (T_sensor_base := self._odometer.tree.pose(frames, answer.stamp_ns)) is not None:
                base = sensor.moved(T_sensor_base)
        held = False
        if path:
            T_odom_sensor = path.at(answer.stamp_ns)
            frame = (path.frames.fixed or self._options.odom_frame) if motion.reference else ""
            if sensor:
                self._last = Correction(sensor.pose @ inverse(T_odom_sensor), frame), T_odom_sensor[:3, 3]
                self._held = 0.0
            held = bool(sensor) or self._holds(submap, T_odom_sensor, frame)
        if sensor or held:
            self._confirmed = job.arrival
        correction = self._last[0] if held and self._last and motion.reference else None
        return Outcome(answer, submap, motion, sensor, base, correction)

    def _holds(self, submap: Submap, T_odom_sensor: Array, frame: str) -> bool:
        """Return whether the last correction still puts a window on the map."""
        if self._last is None or self._last[0].odom_frame != frame:
            return False
        correction, position = self._last
        self._last = correction, T_odom_sensor[:3, 3]
        self._held += float(np.linalg.norm(T_odom_sensor[:3, 3] - position))
        return self._held < HELD_METRES and self.recognizer.confirms(
            submap, correction.T_map_odom @ T_odom_sensor
        )
