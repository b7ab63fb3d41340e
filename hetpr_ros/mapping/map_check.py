"""The self-check of a finished map: do its revisits agree, and are its own scans found in it?"""

from functools import partial

import numpy as np

from ..maps.map import STRETCH, Map
from ..support.threads import in_order
from .findings import Findings, widest_seam
from .loops import Finder, Fix, grouped
from .revisits import SIDE_BY_SIDE, Meeting, Placed, meetings, seam_at

DOUBLED_WITHIN = 50.0  # m; two copies of a street that are further apart do not run into each other
CHECKED_MEETINGS = 24
MEASURED_SEAMS = 6
CONFLICTING = 0.3  # share of an earlier pass that a later one's rays go through
DOUBTED_MEETINGS = 3  # of those that conflict, where the later pass is sought in the earlier one
SOUGHT_PLACES = 4  # at each
SEARCH_RADIUS = 150.0  # m
OWN_PLACES = (2, 8)  # the least and the most that are asked for
PLACES_PER_QUERY = 25
RIGHT_WITHIN = 1.0  # m


def check_map(lidar_map: Map, since: float = 0.0) -> Findings:
    """Check the part of a map from a metre of path on, against all of it."""
    finder = Finder(lidar_map, lidar_map)
    return _revisits(lidar_map, finder, since) | _own_scans(lidar_map, finder, since)


def _revisits(lidar_map: Map, finder: Finder, since: float) -> Findings:
    placed = Placed(lidar_map, lidar_map.layout)
    nearest: dict[int, Meeting] = {}
    for meeting in sorted(
        meetings(placed, placed, DOUBLED_WITHIN, np.inf), key=lambda meeting: -meeting.metres
    ):
        if meeting.along[1] >= since:
            nearest[meeting.patches[1]] = meeting
    checked = _spread(sorted(nearest.values(), key=lambda meeting: meeting.metres), CHECKED_MEETINGS)
    conflicts = list(in_order(partial(_conflict, placed), checked))
    beside = _spread([meeting for meeting in checked if meeting.metres < SIDE_BY_SIDE[1]], MEASURED_SEAMS)
    widths = [seam.metres for seam in in_order(partial(seam_at, placed, placed), beside) if seam]
    findings = Findings()
    # Rays tell that something is wrong, and spare look-alike places. The recogniser tells by how much.
    for row in np.argsort(conflicts)[::-1][:DOUBTED_MEETINGS]:
        if conflicts[row] > CONFLICTING and not findings.fault:
            along = checked[row].along[1]
            findings.weak.append(lidar_map.layout.spans[checked[row].patches[1]].tolist())
            if checked[row].metres < SIDE_BY_SIDE[1] and seam_at(placed, placed, checked[row]):
                continue
            harmless = widest_seam(placed.typical_range(along))
            if fixes := _sought(placed, finder, along, harmless):
                widths.append(float(np.median([fix.metres for fix in fixes])))
                if widths[-1] > harmless:
                    findings.fault = (
                        f"revisits do not agree: the pass {along - since:.0f} m into the drive lies "
                        f"{widths[-1]:.1f} m "
                        "from an earlier one, so the poses drift; give them with --odometry, which "
                        "closes loops"
                    )
    if widths:
        findings.figures = {"seam": round(float(np.median(widths)), 3), "widest_seam": round(max(widths), 3)}
    return findings


def _conflict(placed: Placed, meeting: Meeting) -> float:
    points = placed.points(meeting.patches[0], meeting.pose, DOUBLED_WITHIN)
    return placed.conflict(meeting.along[1], points, meeting.pose)


def _sought(placed: Placed, finder: Finder, along: float, harmless: float) -> list[Fix]:
    """Seek the places around a metre of path on earlier passes. A fix that is not harmless needs a second."""
    lidar_map, layout = placed
    places = np.argsort(np.abs(lidar_map.along - along))[:SOUGHT_PLACES]
    allowed = lidar_map.along < layout.spans[layout.patch_at(lidar_map.along[places].min()), 0] - STRETCH
    allowed &= np.linalg.norm(lidar_map.positions - lidar_map.positions[places[0]], axis=1) < SEARCH_RADIUS
    fixes: list[Fix] = []
    for place in places.tolist() if allowed.any() else []:
        fixes += filter(None, [finder.fix(place, allowed)])
        if len(fixes) == 1 and fixes[0].metres < harmless:
            return fixes
        if groups := grouped(fixes):
            return groups[0]
    return []


def _own_scans(lidar_map: Map, finder: Finder, since: float) -> Findings:
    places = np.flatnonzero(lidar_map.along >= since).tolist()
    asked = _spread(places, int(np.clip(len(places) / PLACES_PER_QUERY, *OWN_PLACES)))
    offsets = np.array([fix.metres for fix in in_order(finder.fix, asked) if fix])
    findings = Findings({"asked": len(asked), "found": int(np.sum(offsets < RIGHT_WITHIN))})
    if (wrong := int(np.sum(offsets > widest_seam(np.inf)))) > max(len(asked) / 2, 2):
        findings.fault = (
            f"{wrong} of {len(asked)} of the drive's own scans are found up to {offsets.max():.0f} "
            f"m from their poses; "
            "check that the poses belong to these scans, and give drifting ones with --odometry"
        )
    return findings


def _spread(items: list, most: int) -> list:
    """Return at most so many items, evenly spread."""
    count = min(most, len(items))
    return [items[int((i + 0.5) * len(items) / count)] for i in range(count)]
