"""The odds that a query's rays give a pose: what bears it out, against what contradicts it."""

from typing import NamedTuple

import numpy as np


class Weights(NamedTuple):
    """What each finding counts, in rays that end short. `benchmarks/verification.py` fits them."""

    covered: float = 0.62  # for a pose: the share of patches with a hit, beside the share of snug rays
    loose: float = 0.04
    unknown: float = 0.011
    off_ground: float = 3.5
    askew: float = 7.0
    crossed: float = 1.9  # a cell, by a ray that still ends on the map, as through a hedge or a window
    astray: float = 5.0  # by one that does not
    walls: float = 4.0  # only between poses, as a wall that the map lacks looks the same
    pierced: float = 6.0
    buried: float = 0.21
    movable: float = 1.0  # a whole patch of rays, for each low patch that has changed
    doubt: float = 9.0  # patches that are taken to contradict any pose, so that a few cars prove nothing
    # Where one pose explains nearly all that it sees, a rival is also judged by what it fails to explain.
    unexplained_loose: float = 0.54
    unexplained_buried: float = 0.57
    unexplained_movable: float = 0.08
    least_doubt: float = 2.2  # patches
    slide_doubt: float = 3.0  # patches, when a pose is weighed against a step aside
    # Against being off the map:
    unmapped: float = 0.17  # an unknown ray
    chance_patches: float = 50.0  # that a wall or a corner elsewhere may fit
    breadth: float = 0.3  # for the pose, as it fits more patches than that
    off_map: float = -0.31  # the log odds that a query reaches somewhere all the same


WEIGHTS = Weights()
REFUTED = 1.5  # times as many contradictions, and a patch more, before a rival's unknown rays count


class Evidence(NamedTuple):
    """Counts of a query's rays at one pose. Those on floors and ceilings say nothing, and are left out."""

    hit: int
    snug: int  # of those, the ones within a LiDAR's noise of the surface
    loose: int
    askew: int  # of those two kinds, the ones whose own surface faces another way than the map's
    short: int
    short_low: int  # of those, the ones that may be on something movable
    unknown: int
    off_ground: int  # on the query's ground, beside the map's
    buried: int  # they pass through much of the map, such as a crown or a rack
    walls: int  # they end short on a wall, above all that moves
    pierced: int  # they cross a surface up there, and do not end on the map
    crossed: int  # cells of the map's surfaces, by rays that end on the map
    astray: int  # and by others
    movable: int  # low patches with a short ray or a crossed surface
    covered: int  # patches with a hit
    sampled: int  # patches with any of these rays
    patches: int  # in the whole query

    @property
    def rays(self) -> int:
        return self.hit + self.loose + self.short + self.unknown + 1

    @property
    def overlap(self) -> float:
        """The share of the query's structure that lies on the map's."""
        return (self.hit + self.loose) / self.rays

    @property
    def coverage(self) -> float:
        """The share of its patches that have a hit."""
        return self.covered / (self.sampled + 1)

    def odds(self, w: Weights = WEIGHTS) -> float:
        """Return the log odds of what bears the pose out against what contradicts it.

        In foliage nearly any ray hits. Only the true pose has them snug, and in every patch.
        """
        support = self.snug + w.covered * self.rays * self.coverage + 1
        return np.log(support / (self._against(w, w.doubt) + w.walls * self.walls))

    def loss_at(self, slid: "Evidence", w: Weights = WEIGHTS) -> float:
        """Return the log odds that the same rays lose a step aside. Moved clutter plays no part in that."""
        return self.lead_over(slid, w._replace(doubt=w.slide_doubt, least_doubt=w.slide_doubt))

    def odds_of_being_mapped(self, w: Weights = WEIGHTS) -> float:
        """Return the lead in log odds over being somewhere that the map does not hold."""
        against = self._against(w, w.least_doubt) + w.unmapped * self.unknown
        breadth = np.log1p(self.patches * self.coverage / w.chance_patches)
        return np.log((self.hit + 1) / against) + w.breadth * breadth - w.off_map

    def lead_over(self, rival: "Evidence", w: Weights = WEIGHTS) -> float:
        """Return the lead in log odds over another pose of the same rays.

        A rival that only the map's gaps count against may be right, as on the far side of a symmetric hall.
        """
        refuted = rival.short + rival.astray > REFUTED * (self.short + self.astray) + self.rays / self.patches
        gained = np.maximum(rival._unexplained(w) - self._unexplained(w), 0) * refuted
        own = self.short + self.astray + w.loose / 2 * self.loose + w.unmapped * self.unknown
        own += w.least_doubt * self.rays / self.patches
        lead = self.odds(w) - rival.odds(w)
        return np.where(gained > 0, np.maximum(lead, np.log1p(gained / own)), lead)

    def _against(self, w: Weights, doubt: float) -> float:
        ends = self.short + w.loose * self.loose + w.unknown * self.unknown + w.off_ground * self.off_ground
        ways = w.crossed * self.crossed + w.astray * self.astray + w.pierced * self.pierced
        patches = (w.movable * self.movable + doubt) * self.rays / self.patches
        return ends + w.askew * self.askew + ways + w.buried * self.buried + patches

    def _unexplained(self, w: Weights) -> float:
        short = self.short - (1 - w.unexplained_movable) * self.short_low
        return short + self.unknown + w.unexplained_loose * self.loose + w.unexplained_buried * self.buried
