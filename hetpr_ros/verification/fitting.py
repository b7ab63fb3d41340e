"""Registering a query at a candidate, and measuring how well it fits there and nearby."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..geometry.neighbours import surface_normals
from ..geometry.registration import Prepared, near, register
from ..geometry.transforms import inverse, move, planar, transform
from ..geometry.voxels import strided, thin
from ..maps.map import Map
from ..methods.base import Candidate
from ..scene.ground import heights_above
from ..scene.levelling import View
from ..scene.overlay import Overlay, within_layers
from ..scene.visibility import RangeImage
from ..support.kernels import Array, kernel

# Lengths are a street's; they shrink with the map's scale.
REACH = 70.0
STRUCTURE_HEIGHT = 0.45
STRUCTURE_POINTS = 1500
GROUND_POINTS = 300
LEAST_POINTS = 30
SOME_POINTS = 5
CHECKED_POINTS = 120_000  # of the map, whose share of conflicts stands for that of all
SAMPLE_VOXEL = 0.4
MATCH_DISTANCES = (1.5, 0.6)
CELL = 0.35
ROUGH_CELL = 0.7
CONFLICT_HEIGHT = 0.6
CONFLICT_TOLERANCE = 0.6
CONFLICT_REACH = 60.0
CONFLICT_WEIGHT = 1.5
STEADY_HITS = 5.0  # a voxel that fewer frames hit weighs less: it may have been traffic
ROUGH_TURNS = np.radians([0, -3, 3])
# Cells to slide by at each turn in degrees. The long slide finds repeating spans; the turns, round walls.
# A turn and its slide take no point further than the long slide, for which the overlay has room.
SLIDES = {0.0: 88, -1.5: 12, 1.5: 12, -4.0: 16, 4.0: 16, -10.0: 24, 10.0: 24}
ELSEWHERE = 1.5  # a pose slid this far is another answer
# GICP takes its points for independent and the map for exact. These widen its covariance for both.
CORRELATION = 25.0
MAP_ERROR = (0.1, np.radians(0.3))


class Effort(NamedTuple):
    """How much GICP is given: points of the query, and the map around each of them."""

    points: tuple[int, int]  # above the ground, and on it
    reach: float
    voxel: float
    neighbours: int


FROM_CLOSE_BY = Effort((800, 200), 0.8, 0.7, 7)
FROM_AFAR = Effort((STRUCTURE_POINTS, GROUND_POINTS), 1.1, 0.55, 10)


class Sample:
    """The points of a query that are registered and counted, in its level frame."""

    def __init__(
        self, view: View, scale: float, heights: Array | None = None, effort: Effort = FROM_CLOSE_BY
    ) -> None:
        self.view, self.effort = view, effort
        self.cell = CELL * np.sqrt(scale)
        usable = within_layers(view.points, self.cell)
        raised = (view.heights if heights is None else heights) > STRUCTURE_HEIGHT
        voxel = SAMPLE_VOXEL * scale
        above, ground = (
            thin(view.points.compress(usable & part, axis=0), voxel, most, REACH)[0]
            for part, most in ((raised, STRUCTURE_POINTS), (~raised, GROUND_POINTS))
        )
        normals, flatness = surface_normals(above)
        # A ceiling fits anywhere, as the ground does, so neither counts as evidence.
        self.structure = above[(np.abs(normals[:, 2]) < 0.9) | (flatness < 0.5)]
        self.points = np.concatenate([above, ground])
        self.registered = np.concatenate(
            [thin(part, voxel, most)[0] for part, most in zip((above, ground), effort.points, strict=True)]
        )
        self.range_image = RangeImage(view.points, float(view.T_level_sensor[2, 3]))

    @cached_property
    def prepared(self) -> Prepared | None:
        return Prepared(self.registered) if len(self.structure) >= LEAST_POINTS else None


@dataclass(frozen=True)
class Fit:
    """A candidate after registration."""

    sample: Sample
    T_map_level: Array
    overlap: float  # share of the query's structure that lies on the map's
    conflict: float  # share of the map's structure in view that the query saw through
    agreement: float  # overlap, less what conflict counts against it
    information: Array  # of the pose: rotation, then translation, in the query's level frame
    overlay: Overlay  # the map around it, in the query's level frame
    standing: Array  # the part of that which the query should not see through

    @property
    def pose(self) -> Array:
        """The sensor's pose in the map frame."""
        return self.T_map_level @ self.sample.view.T_level_sensor

    def covariance(self) -> Array:
        """Return the pose's covariance in ROS order: position, then rotation, about the map's axes."""
        rotation = self.T_map_level[:3, :3]
        to_map = np.kron([[0, 1], [1, 0]], rotation)
        own = np.linalg.inv(self.information + 1e-6 * np.eye(6))
        return CORRELATION * to_map @ own @ to_map.T + np.diag(np.repeat(MAP_ERROR, 3) ** 2)


def fit(
    lidar_map: Map, sample: Sample, candidate: Candidate, slack: float, needed: float = 0.0
) -> Fit | None:
    """Register a query from a rough pose that may be `slack` metres off.

    None if the map is empty there, or if even a lenient overlay shows less overlap than `needed`.
    """
    assert sample.prepared
    anchor = candidate.place if candidate.anchor is None else candidate.anchor
    start = candidate.T_map_level
    # Far points must still be over the map at the longest slide, or a repeating bridge would look unique.
    surfaces = lidar_map.surroundings(anchor, start, REACH + max(SLIDES.values()) * sample.cell + slack)
    if slack:
        T_start_better, at_most = _align_roughly(
            surfaces, sample.structure, ROUGH_CELL * lidar_map.scale, slack
        )
        if at_most < needed:
            return None
        start = start @ T_start_better
        move(inverse(T_start_better), surfaces)
    distances = [distance * lidar_map.scale for distance in MATCH_DISTANCES]
    _, reach, voxel, neighbours = sample.effort
    target = near(surfaces, sample.registered, reach * lidar_map.scale, voxel * lidar_map.scale)
    if len(target) <= neighbours:
        return None
    T_start_level, information, _ = register(sample.prepared, Prepared(target, neighbours), distances)
    if not np.isfinite(T_start_level).all() or np.linalg.norm(T_start_level[:3, 3]) > REACH:
        return None
    move(inverse(T_start_level), surfaces)
    overlay = Overlay(surfaces, sample.points, sample.cell, max(SLIDES.values()))
    overlap, checked = _overlap(sample.structure, overlay), strided(surfaces, CHECKED_POINTS)
    standing = _standing(checked, heights_above(sample.view.ground, checked))
    conflict = sample.range_image.seen_through(standing, CONFLICT_TOLERANCE * lidar_map.scale)
    agreement = _agreement(overlap, conflict, lidar_map.scale)
    return Fit(sample, start @ T_start_level, overlap, conflict, agreement, information, overlay, standing)


def agreement_of_part(fitted: Fit, points: Array, scale: float) -> float:
    """Return how well some of a query's points, in the sensor's frame, agree with the map by themselves."""
    whole = fitted.sample.view
    level = transform(whole.T_level_sensor, points)
    sample = Sample(View(level, whole.T_level_sensor), scale, heights_above(whole.ground, level))
    if not len(sample.points):
        return 0.0
    # With next to no structure in view, the ground must do.
    evidence = sample.structure if len(sample.structure) >= SOME_POINTS else sample.points
    overlap = _overlap(evidence, fitted.overlay)
    return _agreement(
        overlap, sample.range_image.seen_through(fitted.standing, CONFLICT_TOLERANCE * scale), scale
    )


def _overlap(points: Array, overlay: Overlay) -> float:
    return float(overlay.hits(points, 0)[0, 0] / len(points))


def _agreement(overlap: float, conflict: float, scale: float) -> float:
    return overlap - CONFLICT_WEIGHT * conflict / scale**2


def overlap_elsewhere(lidar_map: Map, fitted: Fit) -> float:
    """Return the most overlap that the query keeps when it is slid or turned away from its pose."""
    cell, structure = fitted.sample.cell, fitted.sample.structure
    most = 0
    for turn, reach in SLIDES.items():
        hits = fitted.overlay.hits(transform(planar(np.radians(turn)), structure), reach)
        if abs(turn) < 8:
            metres = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) * cell
            hits[metres < ELSEWHERE * lidar_map.scale] = 0
        most = max(most, int(hits.max()))
    return most / len(structure)


@kernel
def _standing(surfaces: Array, heights: Array) -> Array:
    """Return the nearby points that are clear of the ground, weighted by how steadily they were seen."""
    kept, count = np.empty((len(surfaces), 4), np.float32), 0
    for i in range(len(surfaces)):
        for axis in range(3):
            kept[count, axis] = surfaces[i, axis]
        kept[count, 3] = min(surfaces[i, 3], STEADY_HITS)
        near_enough = surfaces[i, 0] ** 2 + surfaces[i, 1] ** 2 < CONFLICT_REACH**2
        count += near_enough & (heights[i] > CONFLICT_HEIGHT)
    return kept[:count]


def _align_roughly(surfaces: Array, structure: Array, cell: float, slack: float) -> tuple[Array, float]:
    reach = int(np.ceil(slack / cell))
    turned = [transform(planar(turn), structure) for turn in ROUGH_TURNS]
    overlay = Overlay(surfaces, np.concatenate(turned), cell, reach)
    hits = np.array([overlay.hits(points, reach) for points in turned])
    turn, row, column = np.unravel_index(hits.argmax(), hits.shape)
    pose = planar(ROUGH_TURNS[turn], (row - reach) * cell, (column - reach) * cell)
    return pose, hits.max() / len(structure)
