"""The places to drive through: a town, a warehouse, and two where position cannot be told."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..support.kernels import Array
from .mesh import box, foliage, sheet

STEP = 0.5  # metres between the points of a route


@dataclass(frozen=True)
class World:
    triangles: Array
    route: Array  # the middle of the road, on the ground
    lane: float = 1.75  # from the route to the middle of a lane
    kerb: float = 5.0  # from the route to what is parked; 0 if nothing is
    parked_size: tuple[float, float, float] = (4.3, 1.8, 1.5)
    sensor_height: float = 1.9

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


def town(length: float, seed: int) -> World:
    """Return streets with corners and gentle hills, lined with houses, trees, hedges and lamp posts."""
    rng = np.random.default_rng([seed, 0])
    headings: list[float] = []
    while len(headings) * STEP < length:
        turn = rng.choice([-1, 1]) * rng.uniform(0.7, 1.5) if headings and abs(headings[-1]) < 0.3 else 0
        headings += [turn + rng.uniform(-0.1, 0.1)] * int(rng.uniform(60, 160) / STEP)
    phases = rng.uniform(0, 2 * np.pi, 2)

    def on_ground(points: Array) -> Array:
        points[..., 2] = 1.5 * np.sin(points[..., 0] / 70 + phases[0]) + np.sin(
            points[..., 1] / 55 + phases[1]
        )
        return points

    route = on_ground(_route(headings[: int(length / STEP) + 1], 6.0))
    tree = KDTree(route)
    squares = np.unique(
        (route[::40, None, :2] // 40 + np.mgrid[-3:4, -3:4].reshape(2, -1).T).reshape(-1, 2), axis=0
    )
    patch = np.stack([*np.mgrid[0:41:10.0, 0:41:10.0], np.zeros((5, 5))], axis=-1)
    parts = [sheet(on_ground(patch + np.append(40 * square, 0))) for square in squares]

    def spot(along: float, left: float, clearance: float) -> tuple[Array, float] | None:
        base, yaw = beside(route, along, left)
        base = on_ground(base)
        return (base - [0, 0, 0.5], yaw) if tree.query(base)[0] > clearance else None

    for side in (-1, 1):
        for near, far in ((9, 17), (35, 55)):
            along = 0.0
            while along < length:
                size = rng.uniform([8, 8, 4], [26, 16, 20])
                found = spot(
                    along + size[0] / 2,
                    side * (rng.uniform(near, far) + size[1] / 2),
                    4 + np.hypot(*size[:2]) / 2,
                )
                if found and rng.random() < 0.85:
                    yaw = found[1] + rng.normal(0, 0.05)
                    wing = found[0] + np.append(rng.uniform(-0.3, 0.3, 2) * size[:2].min(), 0)
                    parts += [box(found[0], size, yaw), box(wing, size * rng.uniform(0.4, 0.9, 3), yaw)]
                along += size[0] + rng.uniform(1, 12)
        for along in rng.uniform(0, length, int(length / 14)):
            if found := spot(along, side * rng.uniform(7, 11), 6.5):
                trunk, radius = rng.uniform(2.5, 4.5), rng.uniform(1.3, 3)
                crown = found[0] + [0, 0, trunk + 0.8 * radius]
                parts += [box(found[0], [0.35, 0.35, trunk + radius]), foliage(crown, [radius] * 3, rng)]
        for along in rng.uniform(0, length, int(length / 30)):
            if found := spot(along, side * rng.uniform(7.5, 9), 7.0):
                parts.append(box(found[0], rng.uniform([3, 0.3, 1.3], [10, 1.2, 2.6]), found[1]))
        for along in np.arange(rng.uniform(0, 30), length, 30):
            if found := spot(along, side * 6.5, 6.0):
                parts.append(box(found[0], [0.2, 0.2, 8]))
    return World(np.concatenate(parts), route)


def bridge(length: float, seed: int) -> World:
    """Return a straight deck of identical spans, 24 m each, that runs on out of sight at both ends."""
    parts = [box([length / 2, 0, -1], [length + 600, 15, 1])]
    for side in (-1, 1):
        parts.append(box([length / 2, side * 7.3, 0], [length + 600, 0.3, 1.1]))
        for x in np.arange(-288, length + 288, 24):
            parts += [box([x, side * 7, 0], [1.6, 1, 12]), box([x + 9, side * 7, 0], [0.3, 0.3, 6])]
            parts.append(box([x, side * 3.5, 10], [1.2, 7, 1.2]))
    return World(np.concatenate(parts), _route([0.0] * int(length / STEP + 1), 1.0), kerb=0)


def tunnel(length: float, seed: int) -> World:
    """Return a straight, smooth tube that runs on out of sight at both ends."""
    return World(
        box([length / 2, 0, 0], [length + 600, 10, 5.5]), _route([0.0] * int(length / STEP + 1), 1.0), kerb=0
    )


def warehouse(length: float, seed: int) -> World:
    """Return a roofed hall whose aisles, 24 m long, run between racks of unevenly stacked goods."""
    rng = np.random.default_rng([seed, 1])
    aisles = int(length / 30) + 1
    headings = np.repeat(np.tile([0, 0.5, 1, 0.5], aisles) * np.pi, np.tile([48, 12], 2 * aisles))
    parts = [box([12, 3 * (aisles - 1), 0], [32, 6 * aisles + 6, 5.0])]
    for y in 6 * np.arange(-1, aisles) + 3.0:
        for x in np.arange(4, 21, 1.5):
            parts.append(box([x, y, 0], [0.1, 1.6, 4]) if x % 3 == 1 else np.empty((0, 3, 3)))
            for z in (0, 1.4, 2.8):
                if rng.random() < 0.55:
                    parts.append(
                        box(
                            [x + 0.75, y + rng.uniform(-0.3, 0.3), z],
                            rng.uniform([0.7, 0.9, 0.5], [1.3, 1.8, 1.3]),
                        )
                    )
    route = _route(headings[: int(length / STEP) + 1].tolist(), 0.8)
    return World(
        np.concatenate(parts), route, lane=0.3, kerb=1.5, parked_size=(0.6, 0.4, 0.4), sensor_height=0.8
    )


def _route(headings: list[float], rounding: float) -> Array:
    smooth = ndimage.gaussian_filter1d(np.array(headings), rounding / STEP, mode="nearest")
    return np.cumsum(np.column_stack([np.cos(smooth), np.sin(smooth), 0 * smooth]) * STEP, axis=0)


WORLDS = {"town": town, "warehouse": warehouse, "bridge": bridge, "tunnel": tunnel}
