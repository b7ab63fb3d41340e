"""Cars and people that move during a drive."""

import numpy as np

from ..support.kernels import Array
from .mesh import box
from .world import CAR, World, beside, length_of

CAR_SPACING = 40.0  # metres of route for each car
PERSON_SPACING = 8.0  # metres of route for each person
PASSING = 3.5  # metres between the sensor's lane and that of the oncoming cars
PAVEMENT = 6.2  # metres from a street's middle, between the parked cars and the lamp posts
AISLE = 0.7  # metres beyond the lane at which people pass indoors
PERSONAL_SPACE = 0.6  # metres that a person keeps from the sensor
CAR_SPACE = 2.6  # metres that a car's middle keeps from the sensor, where streets cross
SIGHT = 100.0  # metres beyond which traffic is left out


def person(feet: Array, yaw: float) -> Array:
    """Return the triangles of legs, a body and a head."""
    parts = ((0, [0.2, 0.35, 0.85]), (0.85, [0.28, 0.5, 0.65]), (1.5, [0.2, 0.18, 0.25]))
    return np.concatenate([box(np.add(feet, [0, 0, z]), size, yaw) for z, size in parts])


class Traffic:
    """People who walk along the route both ways, and outdoors cars that come towards the sensor."""

    def __init__(self, world: World, rng: np.random.Generator, reverse: bool, keeps_right: bool) -> None:
        self._world, self._length = world, length_of(world.route)
        cars, people = (int(self._length / spacing) + 1 for spacing in (CAR_SPACING, PERSON_SPACING))
        forward = -1 if reverse else 1
        self._is_car = np.arange(cars + people) < cars
        self._starts = rng.uniform(0, self._length, cars + people)
        walking = rng.choice([-1, 1], people) * rng.uniform(0.7, 1.6, people)
        self._speeds = np.append(np.full(cars, -forward * rng.uniform(6, 12)), walking)
        self._sides = np.append(np.full(cars, forward if keeps_right else -forward), np.sign(walking))

    def around(self, sensor: Array, seconds: float) -> list[Array]:
        """Return the triangles of what moves within sight of a position."""
        world, parts = self._world, []
        alongs = (self._starts + self._speeds * seconds) % self._length
        for along, side, is_car in zip(alongs, self._sides, self._is_car, strict=True):
            indoors = along < world.indoors
            offset = PASSING - world.lane if is_car else world.lane + AISLE if indoors else PAVEMENT
            base, yaw = beside(world.route, along, side * offset)
            distance = np.hypot(*(base - sensor)[:2])
            if is_car and not indoors and CAR_SPACE < distance < SIGHT:
                parts.append(box(base, CAR, yaw))
            elif not is_car and PERSONAL_SPACE < distance < SIGHT:
                parts.append(person(base, yaw))
        return parts
