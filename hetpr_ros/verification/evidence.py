"""The odds that a query's rays give a pose: what bears it out, against what contradicts it."""

from typing import NamedTuple

import numpy as np

from ..geometry.voxels import voxel_count
from ..scene.rays import HIT, LEVEL, LOOSE, SHORT, UNKNOWN, trace
from ..scene.surfels import Surfels
from ..support.kernels import Array
from .sample import PATCH, RAISED, Sample

BLOCKER = 0.6  # m; surfaces that rays cross are counted in cells of this size, however many rays do
MOVABLE = 2.0  # m above the ground, below which things come and go


class Weights(NamedTuple):
    """What each finding counts against a pose, in short rays. `benchmarks/verification.py` fits them."""

    loose: float = 0.074
    unknown: float = 0.015
    crossed: float = 0.74  # by a ray that still ends on the map, as through a hedge or a window
    astray: float = 1.8  # by one that does not
    movable: float = 1.2  # a whole patch of rays, for each low patch that has changed
    doubt: float = 13.0  # patches that are taken to contradict any pose, so that a few cars prove nothing
    # Where one pose explains nearly all that it sees, a rival is also judged by what it fails to explain.
    unexplained_loose: float = 1.3
    unexplained_movable: float = 0.2
    changed_movable: float = 3.8  # how much such a pose's own low short rays take away from that
    least_doubt: float = 4.0  # patches
    slide_doubt: float = 5.4  # patches, when a pose is weighed against a step aside
    # Against being off the map:
    unmapped: float = 0.079  # an unknown ray
    off_map: float = -0.56  # the log odds that a query reaches somewhere all the same


WEIGHTS = Weights()
LOOSE_SUPPORT = 0.3  # of a hit
REFUTED = 1.5  # times as many contradictions, and a patch more, before a rival's unknown rays count


class Evidence(NamedTuple):
    """Counts of a query's rays at one pose. Those on floors and ceilings say nothing, and are left out."""

    hit: int
    loose: int
    short: int
    short_low: int  # of those, the ones that may be on something movable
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
        """Return the log odds of what bears the pose out against what contradicts it."""
        return np.log((self.hit + LOOSE_SUPPORT * self.loose + 1) / self._against(w, w.doubt))

    def loss_at(self, slid: "Evidence", w: Weights = WEIGHTS) -> float:
        """Return the log odds that the same rays lose a step aside. Moved clutter plays no part in that."""
        return self.lead_over(slid, w._replace(doubt=w.slide_doubt, least_doubt=w.slide_doubt))

    def odds_of_being_mapped(self, w: Weights = WEIGHTS) -> float:
        """Return the lead in log odds over being somewhere that the map does not hold."""
        against = self._against(w, w.least_doubt) + w.unmapped * self.unknown
        return np.log((self.hit + 1) / against) - w.off_map

    def lead_over(self, rival: "Evidence", w: Weights = WEIGHTS) -> float:
        """Return the lead in log odds over another pose of the same rays.

        A rival that only the map's gaps count against may be right, as on the far side of a symmetric hall.
        """
        refuted = rival.short + rival.astray > REFUTED * (self.short + self.astray) + self.rays / self.patches
        gained = np.maximum(rival._unexplained(w) - self._unexplained(w), 0) * refuted
        own = self.short + (w.changed_movable - 1) * self.short_low + self.astray
        own += w.loose / 2 * self.loose + w.unknown * self.unknown + w.least_doubt * self.rays / self.patches
        lead = self.odds(w) - rival.odds(w)
        return np.where(gained > 0, np.maximum(lead, np.log1p(gained / own)), lead)

    def _against(self, w: Weights, doubt: float) -> float:
        rays = self.short + w.loose * self.loose + w.unknown * self.unknown
        patches = (w.movable * self.movable + doubt) * self.rays / self.patches
        return rays + w.crossed * self.crossed + w.astray * self.astray + patches

    def _unexplained(self, w: Weights) -> float:
        short = self.short - (1 - w.unexplained_movable) * self.short_low
        return short + self.unknown + w.unexplained_loose * self.loose


def weigh(surfels: Surfels, sample: Sample, pose: Array) -> tuple[Evidence, Array]:
    """Return the evidence at a pose in the surfels' frame, and how each ray ends."""
    ends, crossings = trace(surfels, sample.points, sample.origins, pose, True)
    astray = ends >= SHORT
    ends[astray & (sample.heights <= RAISED)] = LEVEL  # the ground between the rings that a map has of it
    rows = np.flatnonzero(crossings)
    shares, origins, astray = crossings[rows], sample.origins[rows], astray[rows]
    blockers = origins + (sample.points[rows] - origins) * shares[:, None]
    low = sample.height + (sample.heights[rows] - sample.height) * shares < MOVABLE
    short_low = sample.points[(ends == SHORT) & (sample.heights < MOVABLE)]
    counts = np.bincount(ends, minlength=UNKNOWN + 1)
    hit, loose, short, unknown = counts[[HIT, LOOSE, SHORT, UNKNOWN]].tolist()
    evidence = Evidence(
        hit,
        loose,
        short,
        len(short_low),
        unknown,
        voxel_count(blockers[~astray], BLOCKER),
        voxel_count(blockers[astray], BLOCKER),
        voxel_count(np.concatenate([short_low, blockers[low]]), PATCH),
        sample.patches,
    )
    return evidence, ends
