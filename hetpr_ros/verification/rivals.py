"""The poses that a query could be at: those that a search offers, and those that it tends to miss."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..geometry.region import Region
from ..geometry.transforms import planar, rigid, same_pose, transform
from ..maps.map import Map
from ..scene.rays import LEVEL, hits_along
from ..scene.surfels import beside_surfaces
from ..support.kernels import Array
from .local_maps import LocalMaps
from .measure import STOREY, Fit, Start, fit
from .sample import Sample

SEARCH_SLACK = 1.2  # m by which a searched pose may leave points off
CLOSE_SLACK = 0.4  # and a registered one
FINALISTS = 3  # that are then registered with all the rays
ROUNDS = 2  # of looking for the best fit's rivals, as one of them may take its place
OUTCLASSED = 1.7  # log odds behind the best, beyond which a pose is no finalist
PATIENCE = 3  # starts after which the rest are dropped, unless a fit has had these log odds of being mapped:
PROMISING = 0.4
HOPELESS = 0.0  # log odds of being on the map, below which no rival is looked for
FLOOR_REACH = 10.0  # m to the side within which a place shows that there is a floor
SHIFTS = np.arange(-30, 30.1, 0.3)  # m at which the scene may repeat
SYMMETRIC = 0.4  # share of its hits that must lie beside surfaces again, once a pose is turned by half
REPEATS = 3
TELLING_RAYS = 150


def contenders(
    maps: LocalMaps, sample: Sample, searches: Sequence[Sequence[Start]], region: Region | None
) -> list[Fit]:
    """Register a query at what some searches found, best first, and at the natural rivals of the best fit.

    Return those that may matter, the best first.
    """

    def screened(starts: Iterable[Start]) -> Iterator[Fit]:
        promising = False
        for rank, start in enumerate(starts):
            if rank == PATIENCE and not promising:
                return
            found = fit(maps, sample.few, start, SEARCH_SLACK)
            promising |= found.evidence.odds_of_being_mapped() > PROMISING
            if region is None or region.contains(found.pose[:3, 3]):
                yield found

    if not (rough := ranked(found for starts in searches for found in screened(starts))):
        return []
    if rough[0].evidence.odds_of_being_mapped() < HOPELESS:
        return rough[:1]
    fits = [fit(maps, sample, rough[0].start, CLOSE_SLACK)]
    for _ in range(ROUNDS):
        best = fits[0]
        rough = ranked([*rough, *screened(_turned(best))])
        if rough[1:] and rough[1].odds > rough[0].odds - OUTCLASSED:
            rough = ranked(
                [*rough, *(found for way in _ways(best) for found in screened(_repeats(best, way)))]
            )
        floors = list(screened(_other_floors(maps.map, rough[0])))
        rough = ranked([*rough, *floors])
        close = [found for found in rough[: FINALISTS + 1] if found.odds > rough[0].odds - OUTCLASSED]
        fresh = [fit(maps, sample, found.start, CLOSE_SLACK) for found in _other_than(fits, close)]
        if (fits := ranked([*fits, *fresh]))[0] is best:
            break
    # Another floor that fits at all makes the best one doubtful, however many poses rank above it.
    return fits + _other_than(fits, ranked([*rough[: FINALISTS + 1], *floors]))


def _other_than(known: Sequence[Fit], fits: Iterable[Fit]) -> list[Fit]:
    return [
        found
        for found in fits
        if not any(same_pose(found.pose, other.pose, found.sample.elsewhere) for other in known)
    ]


def ranked(fits: Iterable[Fit]) -> list[Fit]:
    """Return fits in the order of their odds, each pose once."""
    kept: list[Fit] = []
    for found in sorted(fits, key=lambda found: -found.odds):
        kept += _other_than(kept, [found])
    return kept


def _turned(best: Fit) -> Iterator[Start]:
    """Yield the pose turned by half about the middle of what it sees, and of the map around it.

    That is the other end of a hall, which a search passes over if the map shows less of it.
    """
    if not len(seen := transform(best.T_local_sensor, best.sample.points[best.ends < LEVEL])):
        return
    middles = [(seen[:, :2].min(axis=0) + seen[:, :2].max(axis=0)) / 2, best.local.middle]
    for middle in middles[: 1 + (np.linalg.norm(middles[0] - middles[1]) > CLOSE_SLACK)]:
        half_turn = planar(np.pi, *2 * middle)
        if beside_surfaces(best.local.surfels, transform(half_turn, seen)).mean() > SYMMETRIC:
            yield Start(best.local.T_map_local @ half_turn @ best.T_local_sensor, best.place, best.handicap)


def _ways(best: Fit) -> Array:
    """Return, as rows, the level directions that most surfaces run along and across."""
    normals = best.rows[:, :2] * (best.rows[:, 6:7] > 0)
    return np.pad(np.linalg.eigh(normals.T @ normals)[1].T, [(0, 0), (0, 1)])


def _repeats(best: Fit, way: Array) -> Iterator[Start]:
    """Yield the spots along a way, such as the next aisle, where the rays that a step moves off fit again."""
    points, steps = best.sample.points[best.ends < LEVEL], np.outer([1, -1], best.sample.elsewhere * way)
    points = points[~hits_along(best.local.surfels, points, best.T_local_sensor, steps).all(axis=0)]
    points = points[:: len(points) // TELLING_RAYS + 1].copy()
    hits = hits_along(best.local.surfels, points, best.T_local_sensor, np.outer(SHIFTS, way)).sum(axis=1)
    least, shift = 0.6 * hits[np.abs(SHIFTS).argmin()], 0.0
    for _ in range(REPEATS):
        hits[np.abs(SHIFTS - shift) < 2 * best.sample.elsewhere] = 0
        if hits.max() <= least:
            return
        shift = SHIFTS[hits.argmax()]
        pose = best.local.T_map_local @ rigid(np.eye(3), shift * way) @ best.T_local_sensor
        yield Start(pose, best.place, best.handicap)


def _other_floors(lidar_map: Map, best: Fit) -> Iterator[Start]:
    offsets = lidar_map.positions - best.pose[:3, 3]
    rises = offsets @ lidar_map.up
    sideways = np.linalg.norm(offsets - np.outer(rises, lidar_map.up), axis=1)
    near = np.flatnonzero(sideways < FLOOR_REACH)
    floors: list[int] = []
    for place in near[np.argsort(sideways[near])].tolist():
        if all(abs(rises[place] - rises[other]) > STOREY for other in floors):
            floors.append(place)
    floors.sort(key=lambda place: abs(rises[place]))
    for place in floors[1:]:
        pose = rigid(np.eye(3), (rises[place] - rises[floors[0]]) * lidar_map.up) @ best.pose
        yield Start(pose, place, best.handicap)
