"""Buildings, whose parts look alike and whose furniture moves between drives."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..support.kernels import Array
from .mesh import box, sheet
from .world import CAR, STEP, World, route_along, route_through, straight_route

ROOM = 5.0  # metres, an office's width and depth
CORRIDOR = 3.0  # metres wide
OFFICE_HEIGHT = 2.8  # metres
STOREY = 2.9  # metres from one floor of the car park to the next
LAP = 140  # metres of route on each floor of the car park, its ramp included


def _for_a_robot(parts: list[Array], route: Array) -> World:
    return World(np.concatenate(parts), route, lane=0.3, kerb=0, sensor_height=0.8, indoors=np.inf)


def warehouse(length: float, seed: int, restocked: float = 0.0) -> World:
    """Return a roofed hall whose aisles, 24 m long, run between racks of unevenly stacked goods.

    The share `restocked` of the shelves is filled anew for each drive. The route gains 0.7 m on the
    aisles at each turn, so beyond 90 m it runs through racks; `restocked_warehouse` suits any length.
    """
    rng, chooser = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 5])
    aisles = int(length / 30) + 1
    headings = np.repeat(np.tile([0, 0.5, 1, 0.5], aisles) * np.pi, np.tile([48, 12], 2 * aisles))
    parts, changing = [box([12, 3 * (aisles - 1), 0], [32, 6 * aisles + 6, 5.0])], []
    for y, x in product(6 * np.arange(-1, aisles) + 3.0, np.arange(4, 21, 1.5)):
        if x % 3 == 1:
            parts.append(box([x, y, 0], [0.1, 1.6, 4]))
        for z in (0, 1.4, 2.8):
            goods = _goods(x, y, z, rng)
            if chooser.random() < restocked:
                changing.append((x, y, z))
            else:
                parts += goods
    return replace(
        _for_a_robot(parts, route_along(headings[: int(length / STEP) + 1].tolist(), 0.8)),
        kerb=1.5,
        parked_size=(0.6, 0.4, 0.4),
        furniture=lambda rng: [goods for shelf in changing for goods in _goods(*shelf, rng)],
    )


def restocked_warehouse(length: float, seed: int, share: float = 0.3) -> World:
    """Return the warehouse with a `share` of its goods changing, and a route that keeps to the aisles."""
    ends = [
        [24 * ((aisle + end) % 2), 6 * aisle, 0] for aisle in range(int(length / 30) + 1) for end in (0, 1)
    ]
    return replace(warehouse(length, seed, share), route=route_through(ends, 0.8)[: int(length / STEP) + 1])


def _goods(x: float, y: float, z: float, rng: np.random.Generator) -> list[Array]:
    if rng.random() >= 0.55:
        return []
    return [box([x + 0.75, y + rng.uniform(-0.3, 0.3), z], rng.uniform([0.7, 0.9, 0.5], [1.3, 1.8, 1.3]))]


def office(length: float, seed: int, open_end: bool = False) -> World:
    """Return a corridor between like rooms. Desks and cabinets stay; doors, chairs and bins move."""
    rng = np.random.default_rng([seed, 6])
    end, width = ROOM * (length // ROOM + 1), CORRIDOR + 2 * ROOM
    rooms = list(product(np.arange(-ROOM, end, ROOM), (-1, 1)))
    parts = [box([(end - ROOM) / 2, 0, z], [end + ROOM, width, 0.2]) for z in (-0.2, OFFICE_HEIGHT)]
    parts += [
        box([x, 0, 0], [0.15, CORRIDOR, OFFICE_HEIGHT]) for x in ([-ROOM] if open_end else [-ROOM, end])
    ]
    for x, side in rooms:
        wall, middle = side * CORRIDOR / 2, side * (CORRIDOR + ROOM) / 2
        parts += [box([edge, middle, 0], [0.15, ROOM, OFFICE_HEIGHT]) for edge in (x, x + ROOM)]
        parts += [
            box([x + ROOM / 2, side * width / 2, 0], [ROOM, 0.15, OFFICE_HEIGHT]),
            box([x + 0.5, wall, 0], [1, 0.15, OFFICE_HEIGHT]),
            box([x + 1.5, wall, 2.1], [1, 0.15, OFFICE_HEIGHT - 2.1]),
            box([x + 3.5, wall, 0], [3, 0.15, OFFICE_HEIGHT]),
            box([x + rng.uniform(1.5, 3.5), middle + rng.uniform(-1, 1), 0], [1.6, 0.8, 0.75]),
        ]
        if rng.random() < 0.35:
            parts.append(box([x + rng.uniform(3, 4.2), wall, 0], rng.uniform([0.5, 0.6, 0.9], [1.6, 1, 2])))

    def furniture(rng: np.random.Generator) -> list[Array]:
        pieces = []
        for x, side in rooms:
            wall, swing = side * CORRIDOR / 2, side * rng.choice([0, 0, 0.7, 1.5])
            pieces += [
                box([x + 1 + np.cos(swing) / 2, wall + np.sin(swing) / 2, 0], [1, 0.05, 2.1], swing),
                box([x + rng.uniform(1, 4), wall + side * rng.uniform(1.5, 4), 0], [0.5, 0.5, 1]),
            ]
            if rng.random() < 0.15:
                pieces.append(box([x + rng.uniform(2.5, 4.5), wall - side * 0.3, 0], [0.4, 0.4, 0.7]))
        return pieces

    return replace(_for_a_robot(parts, straight_route(length)), furniture=furniture)


def hall(length: float, seed: int) -> World:
    """Return one lap of a pillared hall. Only a few fixtures tell it from itself turned by 180°."""
    rng = np.random.default_rng([seed, 7])
    x, y = length / 6, length / 12
    parts = [box([0, 0, 0], [2 * x + 12, 2 * y + 12, 6])]
    columns = np.linspace(-x - 3, x + 3, int(x / 4) + 2)
    rows = [-y - 3, y + 3] + ([3 - y, y - 3] if y > 4 else [])
    parts += [box([*at, 0], [0.6, 0.6, 6]) for at in product(columns, rows)]
    for _ in range(3):
        base = [rng.uniform(-x, x), rng.choice([-1, 1]) * (y + 5.2), 0]
        parts.append(box(base, rng.uniform([1.5, 1, 1.2], [4, 1.6, 3])))
    route = route_through([[0, -y, 0], [x, -y, 0], [x, y, 0], [-x, y, 0], [-x, -y, 0], [0, -y, 0]], 0.8)
    return replace(_for_a_robot(parts, route), kerb=1.8, parked_size=(0.8, 0.6, 0.9))


def car_park(length: float, seed: int) -> World:
    """Return at least three identical floors, joined by ramps. Other cars fill the bays on each drive."""
    levels = STOREY * np.arange(max(3, int(length / LAP) + 1))
    parts, waypoints = [box([20, 0, 0], [56, 40, STOREY * len(levels)])], []
    for z in levels:
        up = z + STOREY
        parts += [box([x, y, z], [0.5, 0.5, STOREY]) for x, y in product(range(0, 41, 8), (-9, 0, 9))]
        parts += [box([24, 0, up - 0.25], [48, 40, 0.25]), box([0, 0, z], [0.3, 18, STOREY])]
        parts += [box([-4, y, up - 0.25], [8, 11, 0.25]) for y in (-14.5, 14.5)]
        parts.append(box([3, 2, z], [4, 3, STOREY]))  # the stairwell
        waypoints += [[-4, -12, z], [44, -12, z], [44, 12, z], [-4, 12, z]]
        if z < levels[-1]:
            parts.append(sheet(np.array([[[x, 9, z], [x, -9, up]] for x in (-8, 0)])))
            waypoints += [[-4, 9, z], [-4, -9, up]]
    bays = [8 * (i // 3) + 1.5 + 2.5 * (i % 3) for i in range(15)]

    def cars(rng: np.random.Generator) -> list[Array]:
        return [
            box(np.add(at, [*rng.uniform(-0.2, 0.2, 2), 0]), CAR * rng.uniform(0.9, 1.1, 3), np.pi / 2)
            for at in product(bays, (-17.4, -6.5, 6.5, 17.4), levels)
            if rng.random() < 0.5
        ]

    route = route_through(waypoints, 1.5)
    route = route[: int(length / STEP) + 1]
    return replace(_for_a_robot(parts, route), lane=0.8, sensor_height=1.7, furniture=cars)
