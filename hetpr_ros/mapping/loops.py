"""Recognising a drive's places on an earlier pass or in another map, and sifting those fixes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.transforms import inverse, separation
from ..maps.map import STRETCH, Map
from ..recognizer import Recognizer
from ..scans.aggregation import Submap
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from ..support.threads import in_order

QUERY_STEP = (
    8.0  # m of path between the places that are asked first; their neighbours follow where they match
)
# An earlier place is searched if drift could have put it where it is.
SEARCH_RADIUS = 10.0  # m
SEARCH_RADIUS_PER_METRE = 0.03  # of the path between the two
DOUBTS = 3.0  # and so many times the drift that the scans could not rule out
# Two fixes agree if the drive's poses lead from one to the other within this, plus a share of the way.
AGREED_METRES = 0.7
AGREED_DEGREES = 3.0
DRIFT = 0.02
LONGEST_LINK = 60.0  # m of path between two fixes of one group


class Fix(NamedTuple):
    """A place that is recognised elsewhere."""

    along: float
    pose: Array  # as its own drive has it
    found: Array  # as the map has it
    found_along: float  # of the map's nearest place

    @property
    def shift(self) -> Array:
        return self.found @ inverse(self.pose)

    @property
    def metres(self) -> float:
        return separation(self.pose, self.found)[0]

    def leads_to(self, other: "Fix") -> bool:
        way = abs(other.along - self.along)
        metres, degrees = separation(self.shift @ other.pose, other.found)
        # Two earlier passes may lie side by side, and a group must keep to one.
        one_pass = abs(other.found_along - self.found_along) < way + STRETCH
        return (
            one_pass
            and way < LONGEST_LINK
            and metres < AGREED_METRES + DRIFT * way
            and degrees < AGREED_DEGREES
        )


class Finder:
    """Locates the places of one map in another, or in itself."""

    def __init__(self, target: Map, source: Map) -> None:
        built = source.settings
        self._settings = Settings(voxel=built.voxel, max_range=built.max_range)
        self._recognizer, self._source = Recognizer(target, self._settings), source

    def fix(self, place: int, allowed: Array | None = None) -> Fix | None:
        source, target = self._source, self._recognizer.map
        submap = Submap(int(source.stamps_ns[place]), source.cloud(place, self._settings))
        answer = self._recognizer.recognize_submap(submap, None, allowed)
        if not answer.accepted or answer.pose is None:
            return None
        nearest = target.nearest_place(answer.pose[:3, 3], allowed)
        return Fix(float(source.along[place]), source.poses[place], answer.pose, float(target.along[nearest]))

    def fixes(self, places: Sequence[int], allowed: Callable[[int], Array | None]) -> dict[int, Fix]:
        """Return the fixes of some places in a row. A lone one is followed up at the places beside it."""

        def asked(some: Iterable[int]) -> dict[int, Fix]:
            wanted = [(place, mask) for place in some if (mask := allowed(place)) is None or mask.any()]
            found = in_order(lambda query: self.fix(*query), wanted)
            return {place: fix for (place, _), fix in zip(wanted, found, strict=True) if fix}

        first = np.array(places)[
            np.unique(self._source.along[places] // QUERY_STEP, return_index=True)[1]
        ].tolist()
        found = asked(first)
        lone = [place for place, fix in found.items() if sum(map(fix.leads_to, found.values())) < 3]
        beside = {place + side for place in lone for side in (-1, 1)}
        return found | asked(sorted(beside.intersection(places) - set(first)))


def find_loops(lidar_map: Map) -> list[list[Fix]]:
    """Return the groups of fixes that a drive's places have on its own earlier passes."""
    layout, fixes = lidar_map.layout, list[Fix]()
    patches, doubts = layout.patch_at(lidar_map.along), np.cumsum(layout.doubts[:, 0])
    first_pass, finder = np.ones(len(lidar_map), bool), None

    def allowed(place: int) -> Array:
        gaps, patch = lidar_map.along[place] - lidar_map.along, patches[place]
        radii = SEARCH_RADIUS + SEARCH_RADIUS_PER_METRE * gaps + DOUBTS * (doubts[patch] - doubts[patches])
        near = np.linalg.norm(lidar_map.positions - lidar_map.positions[place], axis=1) < radii
        return near & first_pass & (lidar_map.along < layout.spans[patch, 0] - STRETCH)

    for patch in progress(np.unique(patches), "finding loops"):
        places = np.flatnonzero(patches == patch).tolist()
        if any(allowed(place).any() for place in places):
            finder = finder or Finder(lidar_map, lidar_map)
            found = finder.fixes(places, allowed)
            fixes += found.values()
            if len(found) > 2:  # a second copy of a street would only be the first one's rival
                first_pass[min(found) : max(found) + 1] = False
    return grouped(fixes)


def grouped(fixes: Iterable[Fix]) -> list[list[Fix]]:
    """Return runs of fixes that bear each other out. A fix that none does is dropped."""
    groups: list[list[Fix]] = []
    for fix in sorted(fixes, key=lambda fix: fix.along):
        if group := next((group for group in reversed(groups) if group[-1].leads_to(fix)), None):
            group.append(fix)
        else:
            groups.append([fix])
    return [group for group in groups if len(group) > 1]
