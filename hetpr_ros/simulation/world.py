"""What a world consists of, and the routes through it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from ..support.kernels import Array
from .mesh import box

STEP = 0.5  # metres between the points of a route
CAR = (4.3, 1.8, 1.5)  # metres


@dataclass(frozen=True)
class World:
    triangles: Array
    route: Array  # the middle of the road, on the ground
    lane: float = 1.75  # from the route to the middle of a lane
    kerb: float = 5.0  # from the route to what is parked; 0 if nothing is
    parked_size: tuple[float, float, float] = CAR
    sensor_height: float = 1.9
    indoors: float = 0.0  # metres of the route, from its start, that are under a roof
    furniture: Callable[[np.random.Generator], list[Array]] | None = None  # placed anew for each drive

    def movable(self, rng: np.random.Generator) -> list[Array]:
        """Return the furniture as it stands during one drive."""
        return self.furniture(rng) if self.furniture else []

    def parked(self, rng: np.random.Generator) -> list[Array]:
        """Return what stands beside the route during one drive."""
        if not self.kerb:
            return []
        tree, boxes = KDTree(self.route), []
        for side in (-1, 1):
            for along in np.arange(0, length_of(self.route), 1.5 * self.parked_size[0]):
                base, yaw = beside(self.route, along + rng.uniform(0, 1), side * self.kerb)
                if rng.random() < 0.3 and tree.query(base)[0] > 0.95 * self.kerb:
                    boxes.append(box(base, self.parked_size * rng.uniform(0.9, 1.15, 3), yaw))
        return boxes


def length_of(route: Array) -> float:
    return (len(route) - 1) * STEP


def beside(route: Array, along: float, left: float) -> tuple[Array, float]:
    """Return a point to the left of the route, and the route's heading there."""
    i = min(int(along / STEP), len(route) - 2)
    yaw = np.arctan2(*(route[i + 1] - route[i])[1::-1])
    return route[i] + left * np.array([-np.sin(yaw), np.cos(yaw), 0]), float(yaw)


def route_along(headings: list[float], rounding: float) -> Array:
    """Return a level route that takes one step on each heading."""
    smooth = ndimage.gaussian_filter1d(np.array(headings), rounding / STEP, mode="nearest")
    return np.cumsum(np.column_stack([np.cos(smooth), np.sin(smooth), 0 * smooth]) * STEP, axis=0)


def straight_route(length: float) -> Array:
    return route_along([0.0] * int(length / STEP + 1), 1.0)


def route_through(waypoints: ArrayLike, rounding: float) -> Array:
    """Return a route from waypoint to waypoint, with corners rounded over `rounding` metres."""
    sharp = _evenly_spaced(np.array(waypoints, float))
    return _evenly_spaced(ndimage.gaussian_filter1d(sharp, rounding / STEP, axis=0, mode="nearest"))


def _evenly_spaced(line: Array) -> Array:
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1)))
    return np.column_stack([np.interp(np.arange(0, along[-1], STEP), along, axis) for axis in line.T])
