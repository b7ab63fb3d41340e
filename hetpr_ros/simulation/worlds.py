"""The places to drive through, by name. Each is a function of the route's length and a seed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..support.kernels import Array
from .indoors import car_park, hall, office, restocked_warehouse, warehouse
from .outdoors import Street, bridge, crossing, lined, loop, park, town, tunnel, winding_route
from .world import STEP as STEP
from .world import World, straight_route

FORECOURT = 25.0  # metres between the site's office and its street, so that no house stands in the office


def site(length: float, seed: int) -> World:
    """Return a route whose first quarter is an office's corridor, and which goes on into a town."""
    rng = np.random.default_rng([seed, 8])
    inside = office(length / 4, seed, open_end=True)
    approach = straight_route(length / 4 + FORECOURT)
    rest = max(0.75 * length - FORECOURT, 10.0)
    street = Street(winding_route(rest, rng) + approach[-1], rng, hills=0)
    outside = World(np.concatenate(lined(street, rest, rng)), street.route)

    def furniture(rng: np.random.Generator) -> list[Array]:
        return inside.movable(rng) + outside.parked(rng)

    return replace(
        inside,
        triangles=np.concatenate([inside.triangles, outside.triangles]),
        route=np.concatenate([approach, street.route])[: int(length / STEP) + 1],
        indoors=float(inside.triangles[..., 0].max()),
        furniture=furniture,
    )


WORLDS: dict[str, Callable[[float, int], World]] = {
    "town": town,
    "park": park,
    "loop": loop,
    "bridge": bridge,
    "crossing": crossing,
    "tunnel": tunnel,
    "warehouse": warehouse,
    "restocked_warehouse": restocked_warehouse,
    "office": office,
    "hall": hall,
    "car_park": car_park,
    "site": site,
}
