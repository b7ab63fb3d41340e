"""map → odom: what puts the robot's odometry where the localiser says that the robot is."""

import math

import numpy as np

from ..geometry.transforms import inverse, nearest_rigid, planar, separation
from ..support.kernels import Array

SETTLING = 0.3  # seconds in which two thirds of an error are taken out; this averages a few scans' noise
FASTEST_METRES = 0.5  # a second, at which the robot is moved: slow enough for a controller to follow
FASTEST_DEGREES = 10.0  # a second, at which it is turned
SLIP = 0.2  # share of the path by which it may be moved besides, to keep up with poor odometry
LEAP_METRES = 2.0  # with a larger error, gliding would leave the robot wrong for seconds
LEAP_DEGREES = 20.0


class Correction:
    """Follows the localiser smoothly. Smoothness is measured at the robot, wherever odom's origin is."""

    def __init__(self, flat: bool) -> None:
        """If `flat`, map → odom is only a shift in x and y and a turn about z."""
        self.leapt = False  # whether the last one did not follow on from the one before
        self._flat = flat
        self._last: tuple[int, Array, Array] | None = None  # stamp, T_map_odom and T_odom_robot

    def reset(self) -> None:
        self._last = None

    def follow(self, stamp_ns: int, T_map_robot: Array, T_odom_robot: Array) -> Array:
        """Return T_map_odom for the robot's next pose."""
        T_map_odom = T_map_robot @ inverse(T_odom_robot)
        if self._flat:
            T_map_odom = _flattened(T_map_odom, T_map_robot, T_odom_robot)
        glided = self._glide(stamp_ns, T_map_odom @ T_odom_robot, T_odom_robot)
        self.leapt = glided is None
        if glided is not None:
            T_map_odom = glided @ inverse(T_odom_robot)
            T_map_odom = _flattened(T_map_odom, glided, T_odom_robot) if self._flat else T_map_odom
        self._last = stamp_ns, T_map_odom, T_odom_robot
        return T_map_odom

    def _glide(self, stamp_ns: int, wanted: Array, T_odom_robot: Array) -> Array | None:
        """Return the robot's pose a part of the way to the wanted one, unless that is too far."""
        if self._last is None or stamp_ns < self._last[0]:
            return None
        before_ns, T_map_odom, T_odom_before = self._last
        held, seconds = T_map_odom @ T_odom_robot, (stamp_ns - before_ns) / 1e9
        metres, degrees = separation(held, wanted)
        if metres > LEAP_METRES or degrees > LEAP_DEGREES:
            return None
        driven, turned = separation(T_odom_before, T_odom_robot)
        share = min(
            1 - math.exp(-seconds / SETTLING),
            (FASTEST_METRES * seconds + SLIP * driven) / max(metres, 1e-9),
            (FASTEST_DEGREES * seconds + SLIP * turned) / max(degrees, 1e-9),
        )
        return nearest_rigid(held + share * (wanted - held))


def yaw_of(pose: Array) -> float:
    """Return the turn about z that is closest to a pose's rotation."""
    return math.atan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])


def _flattened(T_map_odom: Array, T_map_robot: Array, T_odom_robot: Array) -> Array:
    """Return the planar transform that leaves the robot's x, y and heading as they are."""
    flat = planar(yaw_of(T_map_odom))
    flat[:2, 3] = T_map_robot[:2, 3] - np.dot(flat[:2, :2], T_odom_robot[:2, 3])
    return flat
