"""Streets, bridges and tunnels."""

import numpy as np
from scipy.spatial import KDTree

from ..support.kernels import Array
from .mesh import box, foliage, sheet
from .world import STEP, World, beside, length_of, route_along, route_through, straight_route

SPAN = 24  # metres between a bridge's pylons


class Street:
    """A route laid on the ground, and the room that is left beside it."""

    def __init__(self, route: Array, rng: np.random.Generator, hills: float = 1.0) -> None:
        self._phases, self._hills = rng.uniform(0, 2 * np.pi, 2), hills
        self.route = self.on_ground(route.copy())
        self._tree = KDTree(self.route)

    def on_ground(self, points: Array) -> Array:
        east, north = points[..., 0] / 70 + self._phases[0], points[..., 1] / 55 + self._phases[1]
        points[..., 2] = self._hills * (1.5 * np.sin(east) + np.sin(north))
        return points

    def ground(self) -> list[Array]:
        around = self.route[::40, None, :2] // 40 + np.mgrid[-3:4, -3:4].reshape(2, -1).T
        patch = np.stack([*np.mgrid[0:41:10.0, 0:41:10.0], np.zeros((5, 5))], axis=-1)
        squares = np.unique(around.reshape(-1, 2), axis=0)
        return [sheet(self.on_ground(patch + np.append(40 * square, 0))) for square in squares]

    def spot(self, along: float, left: float, clearance: float) -> tuple[Array, float] | None:
        """Return a base, sunk into the ground, and a heading; or None if the route comes too near."""
        base, yaw = beside(self.route, along, left)
        base = self.on_ground(base)
        return (base - [0, 0, 0.5], yaw) if self._tree.query(base)[0] > clearance else None


def winding_route(length: float, rng: np.random.Generator) -> Array:
    """Return a route that sets off along x, turns every 60 to 160 m and never comes back."""
    headings: list[float] = []
    while len(headings) * STEP < length:
        turn = rng.choice([-1, 1]) * rng.uniform(0.7, 1.5) if headings and abs(headings[-1]) < 0.3 else 0
        headings += [turn + rng.uniform(-0.1, 0.1)] * int(rng.uniform(60, 160) / STEP)
    return route_along(headings[: int(length / STEP) + 1], 6.0)


def lined(street: Street, length: float, rng: np.random.Generator, built: float = 0.85) -> list[Array]:
    """Return the ground with trees, hedges, lamp posts, and houses on the share `built` of the plots."""
    parts = street.ground()
    for side in (-1, 1):
        for near, far in ((9, 17), (35, 55)):
            along = 0.0
            while along < length:
                size = rng.uniform([8, 8, 4], [26, 16, 20])
                found = street.spot(
                    along + size[0] / 2,
                    side * (rng.uniform(near, far) + size[1] / 2),
                    4 + np.hypot(*size[:2]) / 2,
                )
                if found and rng.random() < built:
                    yaw = found[1] + rng.normal(0, 0.05)
                    wing = found[0] + np.append(rng.uniform(-0.3, 0.3, 2) * size[:2].min(), 0)
                    parts += [box(found[0], size, yaw), box(wing, size * rng.uniform(0.4, 0.9, 3), yaw)]
                along += size[0] + rng.uniform(1, 12)
        for along in rng.uniform(0, length, int(length / 14)):
            if found := street.spot(along, side * rng.uniform(7, 11), 6.5):
                parts += _tree(found[0], rng)
        for along in rng.uniform(0, length, int(length / 30)):
            if found := street.spot(along, side * rng.uniform(7.5, 9), 7.0):
                parts.append(box(found[0], rng.uniform([3, 0.3, 1.3], [10, 1.2, 2.6]), found[1]))
        for along in np.arange(rng.uniform(0, 30), length, 30):
            if found := street.spot(along, side * 6.5, 6.0):
                parts.append(box(found[0], [0.2, 0.2, 8]))
    return parts


def _tree(base: Array, rng: np.random.Generator) -> list[Array]:
    trunk, radius = rng.uniform(2.5, 4.5), rng.uniform(1.3, 3)
    crown = base + np.array([0, 0, trunk + 0.8 * radius])
    return [box(base, [0.35, 0.35, trunk + radius]), foliage(crown, [radius] * 3, rng)]


def town(length: float, seed: int) -> World:
    """Return streets with corners and gentle hills, lined with houses, trees, hedges and lamp posts."""
    rng = np.random.default_rng([seed, 0])
    street = Street(winding_route(length, rng), rng)
    return World(np.concatenate(lined(street, length, rng)), street.route)


def park(length: float, seed: int) -> World:
    """Return a town whose few houses hide behind dense trees and leafy hedges."""
    rng = np.random.default_rng([seed, 2])
    street = Street(winding_route(length, rng), rng)
    parts = lined(street, length, rng, built=0.25)
    for side in (-1, 1):
        for along in rng.uniform(0, length, int(length / 2)):
            if found := street.spot(along, side * rng.uniform(7, 28), 6.5):
                parts += _tree(found[0], rng)
        for start in rng.uniform(0, length, int(length / 15)):
            left, height = side * rng.uniform(7.5, 9), rng.uniform(0.8, 1.6)
            for along in np.arange(start, min(start + rng.uniform(5, 25), length), 1.2):
                if found := street.spot(along, left, 7.0):
                    parts.append(foliage(found[0] + [0, 0, 0.5 + height], [1, 1, height], rng))
    return World(np.concatenate(parts), street.route)


def loop(length: float, seed: int) -> World:
    """Return two blocks: round both, along the first street again, across, and back along the third."""
    rng = np.random.default_rng([seed, 3])
    corners = np.array([[0, 0], [2, 0], [2, 1], [0, 1], [0, 0], [1, 0], [1, 1], [2, 1]]) * length / 9
    street = Street(route_through(np.pad(corners, [(0, 0), (0, 1)]), min(6.0, length / 50)), rng)
    return World(np.concatenate(lined(street, length_of(street.route), rng)), street.route)


def _spans(start: float, end: float, pylons: Array) -> list[Array]:
    middle = (start + end) / 2
    parts = [box([middle, 0, -1], [end - start, 15, 1])]
    for side in (-1, 1):
        parts.append(box([middle, side * 7.3, 0], [end - start, 0.3, 1.1]))
        for x in pylons:
            parts += [box([x, side * 7, 0], [1.6, 1, 12]), box([x + 9, side * 7, 0], [0.3, 0.3, 6])]
            parts.append(box([x, side * 3.5, 10], [1.2, 7, 1.2]))
    return parts


def bridge(length: float, seed: int) -> World:
    """Return a straight deck of identical spans that runs on out of sight at both ends."""
    parts = _spans(-300, length + 300, np.arange(-288, length + 288, SPAN))
    return World(np.concatenate(parts), straight_route(length), kerb=0)


def crossing(length: float, seed: int) -> World:
    """Return a street for the first quarter of the route, and from there on the endless bridge."""
    rng = np.random.default_rng([seed, 4])
    shore = length / 4
    parts = lined(Street(straight_route(shore), rng, hills=0), shore, rng)
    parts += _spans(shore, length + 300, np.arange(shore, length + 288, SPAN))
    return World(np.concatenate(parts), straight_route(length), kerb=0)


def tunnel(length: float, seed: int) -> World:
    """Return a straight, smooth tube that runs on out of sight at both ends."""
    return World(box([length / 2, 0, 0], [length + 600, 10, 5.5]), straight_route(length), kerb=0)
