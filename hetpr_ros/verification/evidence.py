"""The odds that a query's rays give a pose: what bears it out, against what contradicts it."""

from typing import NamedTuple

import numpy as np

from ..geometry.voxels import voxel_count
from ..scene.rays import HIT, LOOSE, SHORT, UNKNOWN, trace
from ..scene.surfels import Surfels
from ..support.kernels import Array
from .sample import PATCH, RAISED, Sample

BLOCKER = 0.6  # m; surfaces that rays cross are counted in cells of this size, however many rays do
MOVABLE = 2.0  # m above the ground, below which things come and go


class Weights(NamedTuple):
    """What each finding counts against a pose, in short rays. `benchmarks/verification.py` fits them."""

    loose: float = 0.3  # a loose ray counts this much against the pose, and as much for it
    unknown: float = 0.015
    crossed: float = 0.4  # by a ray that still ends on the map, as through a hedge or a window
    astray: float = 1.8  # by one that does not
    movable: float = 1.0  # a whole patch of rays, for each low patch that has changed
    doubt: float = 12.0  # patches that are taken to contradict any pose, so that a few prove nothing
    unmapped: float = 0.09  # an unknown ray, when the pose is weighed against being off the map
    off_map: float = -1.0  # the log odds that a query reaches somewhere, though it is off the map


WEIGHTS = Weights()


class Evidence(NamedTuple):
    """Counts of a query's rays at one pose. Those on floors and ceilings say nothing, and are left out."""

    hit: int
    loose: int
    short: int
    unknown: int
    crossed: int  # cells of the map's surfaces
    astray: int
    movable: int  # low patches with a short ray or a crossed surface
    patches: int  # in the whole query

    @property
    def rays(self) -> int:
        return self.hit + self.loose + self.short + self.unknown + 1

    @property
    def overlap(self) -> float:
        """The share of the query's structure that lies on the map's."""
        return (self.hit + self.loose) / self.rays

    def odds(self, w: Weights = WEIGHTS) -> float:
        """Return the log odds by which poses are compared with one another."""
        return np.log((self.hit + w.loose * self.loose + 1) / self._against(w))

    def odds_of_being_mapped(self, w: Weights = WEIGHTS) -> float:
        """Return the lead in log odds over being somewhere that the map does not hold."""
        return np.log((self.hit + 1) / (self._against(w) + w.unmapped * self.unknown)) - w.off_map

    def _against(self, w: Weights) -> float:
        rays = self.short + w.loose * self.loose + w.unknown * self.unknown
        patches = (w.movable * self.movable + w.doubt) * self.rays / self.patches
        return rays + w.crossed * self.crossed + w.astray * self.astray + patches


def weigh(surfels: Surfels, sample: Sample, pose: Array) -> tuple[Evidence, Array]:
    """Return the evidence at a pose in the surfels' frame, and how each ray ends."""
    ends, crossings = trace(surfels, sample.points, sample.origins, pose)
    rows = np.flatnonzero(crossings)
    shares, origins, astray = crossings[rows], sample.origins[rows], ends[rows] >= SHORT
    blockers = origins + (sample.points[rows] - origins) * shares[:, None]
    low = sample.height + (sample.heights[rows] - sample.height) * shares < MOVABLE
    changed = np.concatenate([sample.points[(ends == SHORT) & (sample.heights < MOVABLE)], blockers[low]])
    counts = np.bincount(ends, minlength=UNKNOWN + 1)
    counts[UNKNOWN] = np.count_nonzero(sample.heights[ends == UNKNOWN] > RAISED)
    hit, loose, short, unknown = counts[[HIT, LOOSE, SHORT, UNKNOWN]].tolist()
    evidence = Evidence(
        hit,
        loose,
        short,
        unknown,
        voxel_count(blockers[~astray], BLOCKER),
        voxel_count(blockers[astray], BLOCKER),
        voxel_count(changed, PATCH),
        sample.patches,
    )
    return evidence, ends
