"""Where two passes of a route meet, and how far apart their surfaces lie there."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from ..geometry.transforms import inverse, separation
from ..geometry.voxels import strided
from ..maps.layout import Layout, Poses
from ..maps.map import Map
from ..maps.range_images import verdicts
from ..motion.matching import Target
from ..scene.alignment import constraints
from ..support.kernels import Array
from ..support.progress import progress
from ..support.threads import in_order
from .findings import conflict

SAME_LEVEL = 2.0  # m of height between two sensors on one floor
OTHER_PASS = 40.0  # m of path, beyond which two frames of one map belong to different passes
SIDE_BY_SIDE = (
    2.0,
    8.0,
)  # m between two passes that see the same faces: in the tightest site, and in a street
SIDE_PER_RANGE = 0.45  # between those, this share of a typical return's range
REACH_PER_RANGE = 4.0  # how far around a meeting surfaces are compared
LONGEST_REACH = 60.0  # m
SOURCE_POINTS = 2000
CHECKED_POINTS = 6000
CHECKING_IMAGES = 3
SLACK = 1.5  # m by which the passes may be apart
LEAST_MATCHED = 0.5  # share of the later patch's points that must lie on the earlier one's
MOST_CONFLICT = 0.3  # share of the earlier patch that the later one's rays may pass through; things do change
PATCH_NOISE = 0.03  # m to which two patches are known, however well they fit
CORRELATION = 10.0  # how many neighbouring points tell no more than one


class Placed(NamedTuple):
    """A map's points, with the layout that they are taken to have."""

    map: Map
    layout: Layout

    def points(self, patch: int, T_map_frame: Array, reach: float) -> Array:
        return self.map.patch_points.read(
            {patch: inverse(T_map_frame) @ self.layout.patch_poses[patch]}, reach
        )

    def place_near(self, along: float) -> int:
        return int(np.abs(self.layout.places.along - along).argmin())

    def typical_range(self, along: float) -> float:
        assert self.map.place_points
        points = strided(self.map.place_points[self.place_near(along)], 500)
        return float(np.median(np.linalg.norm(points[:, :3], axis=1))) if len(points) else 0.0

    def conflict(self, along: float, points: Array, T_map_points: Array) -> float:
        """Return the share of some points that the scans near a metre of path saw through."""
        frames, points = self.layout.frames[self.layout.ranged], strided(points, CHECKED_POINTS)
        counts = np.zeros(2)
        for number in np.argsort(np.abs(frames.along - along))[:CHECKING_IMAGES].tolist():
            if abs(frames.along[number] - along) < OTHER_PASS:
                counts += verdicts(
                    self.map.range_image(number), inverse(frames.poses[number]) @ T_map_points, points
                )
        return conflict(*counts)


class Meeting(NamedTuple):
    """Where a later patch comes nearest to an earlier one."""

    patches: tuple[int, int]
    along: tuple[float, float]
    pose: Array  # of the later one's frame there
    metres: float  # between the routes


class Seam(NamedTuple):
    meeting: Meeting
    pose: Array  # where the meeting's pose lies among the earlier patch's surfaces
    root: Array  # of the information, as an edge has it

    @property
    def metres(self) -> float:
        return separation(self.meeting.pose, self.pose)[0]


def meetings(earlier: Placed, later: Placed, within: float, rise: float = SAME_LEVEL) -> list[Meeting]:
    """Return one meeting for each pair of patches whose routes come within some metres of each other."""
    first, second = (_each_metre(each.layout.frames) for each in (earlier, later))
    if not len(first) or not len(second):
        return []
    trees = [scipy.spatial.KDTree(frames.positions) for frames in (first, second)]
    near = trees[0].sparse_distance_matrix(trees[1], within, output_type="ndarray")
    a, b = near["i"], near["j"]
    patches = earlier.layout.patch_at(first.along[a]), later.layout.patch_at(second.along[b])
    usable = np.abs((first.positions[a] - second.positions[b]) @ earlier.map.up) < rise
    if earlier.map is later.map:
        usable &= (second.along[b] - first.along[a] > OTHER_PASS + 2 * near["v"]) & (patches[0] < patches[1])
    # Along a shared stretch, the middle of the later patch stands for it best.
    rank = near["v"] + 0.05 * np.abs(second.along[b] - later.layout.spans[patches[1]].mean(axis=1))
    rows = np.flatnonzero(usable)[np.argsort(rank[usable], kind="stable")]
    rows = rows[
        np.unique(patches[1][rows] * len(earlier.layout.spans) + patches[0][rows], return_index=True)[1]
    ]
    return [
        Meeting(
            (int(patches[0][i]), int(patches[1][i])),
            (float(first.along[a[i]]), float(second.along[b[i]])),
            second.poses[b[i]],
            float(near["v"][i]),
        )
        for i in rows
    ]


def seam_at(earlier: Placed, later: Placed, meeting: Meeting) -> Seam | None:
    """Register the later patch to the earlier one. None if they see other faces, or do not fit."""
    typical = later.typical_range(meeting.along[1])
    if meeting.metres > np.clip(SIDE_PER_RANGE * typical, *SIDE_BY_SIDE):
        return None
    reach = min(REACH_PER_RANGE * typical, LONGEST_REACH)
    surfaces = earlier.points(meeting.patches[0], meeting.pose, reach + SLACK)
    cloud = strided(later.points(meeting.patches[1], meeting.pose, reach), SOURCE_POINTS)
    if min(len(surfaces), len(cloud)) < SOURCE_POINTS / 20:
        return None
    target = Target(surfaces, np.eye(4), earlier.map.voxel)
    rough = target.coarse.settled_fit(cloud[::3].copy(), np.eye(4), SLACK)
    fit = target.settled_fit(cloud, rough.pose, SLACK / 4)._replace(start=np.eye(4))
    step = fit.coasting()[0]
    if fit.matched < LEAST_MATCHED or np.linalg.norm(step[:3, 3]) > SLACK:
        return None
    if later.conflict(meeting.along[1], surfaces, meeting.pose @ inverse(step)) > MOST_CONFLICT:
        return None
    axes, information = constraints(fit.rows, typical)
    deviations = np.sqrt(PATCH_NOISE**2 + CORRELATION / np.maximum(information, 1e-6))
    return Seam(meeting, meeting.pose @ step, np.linalg.inv(axes) / deviations[:, None])


def seams(earlier: Placed, later: Placed) -> list[Seam]:
    """Return the seam of every pair of patches that lie side by side."""
    near = progress(meetings(earlier, later, SIDE_BY_SIDE[1]), "matching revisits")
    return [seam for seam in in_order(partial(seam_at, earlier, later), near) if seam]


def _each_metre(frames: Poses) -> Poses:
    return frames[
        np.unique(np.column_stack([frames.along // 1, frames.positions // 2]), axis=0, return_index=True)[1]
    ]
