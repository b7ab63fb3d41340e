"""The poses that a query could be at: those that a search offers, and those that it tends to miss."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..geometry.region import Region
from ..geometry.transforms import rigid, same_pose
from ..maps.map import Map
from ..scene.rays import SHORT, hits_along
from .local_maps import LocalMaps
from .measure import STOREY, Fit, Start, fit
from .sample import Sample

SEARCH_SLACK = 1.2  # m by which a searched pose may leave points off
CLOSE_SLACK = 0.4  # and a registered one
FINALISTS = 3  # that are then registered with all the rays
OUTCLASSED = 1.7  # log odds behind the best, beyond which a pose is no finalist
PATIENCE = 3  # starts after which the rest are dropped, unless a fit has had these log odds of being mapped:
PROMISING = 0.4
HOPELESS = 0.0  # log odds of being on the map, below which no rival is looked for
FLOOR_REACH = 10.0  # m to the side within which a place shows that there is a floor
SHIFTS = np.arange(-30, 30.1, 0.3)  # m along the freest direction, at which the scene may repeat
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
    if rough[1:] and rough[1].odds > rough[0].odds - OUTCLASSED:
        rough = ranked([*rough, *screened(_repeats(fits[0]))])
    rough = ranked([*rough, *screened(_other_floors(maps.map, rough[0]))])
    for found in rough:
        if len(fits) <= FINALISTS and not same_pose(found.pose, fits[0].pose, sample.elsewhere):
            close = found.odds > rough[0].odds - OUTCLASSED
            fits.append(fit(maps, sample, found.start, CLOSE_SLACK) if close else found)
    return ranked(fits)


def ranked(fits: Iterable[Fit]) -> list[Fit]:
    """Return fits in the order of their odds, each pose once."""
    kept: list[Fit] = []
    for found in sorted(fits, key=lambda found: -found.odds):
        if not any(same_pose(found.pose, other.pose, found.sample.elsewhere) for other in kept):
            kept.append(found)
    return kept


def _repeats(best: Fit) -> Iterator[Start]:
    """Yield the spots along an aisle or a bridge at which the rays that a slide moves off fit again."""
    way = np.append(best.freest[:2], 0)
    if np.linalg.norm(way) < best.sample.elsewhere / 2:  # it is freer to turn than to slide
        return
    way /= np.linalg.norm(way)
    telling = np.flatnonzero(np.any([slid.ends >= SHORT for slid in best.slides], axis=0))
    points = best.sample.points[telling[:: len(telling) // TELLING_RAYS + 1]]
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
