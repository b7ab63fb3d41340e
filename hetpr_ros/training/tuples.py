"""Mining tuples: an anchor, its positives, its negatives and one other negative."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..errors import HetprError
from ..support.kernels import Array
from .recipe import TupleSettings

ATTEMPTS = 200
LOOKALIKES = 10  # to choose from, for each hard negative


class Mined(NamedTuple):
    anchor: int
    positives: list[int]
    negatives: list[int]
    other: int

    @property
    def members(self) -> list[int]:
        return [self.anchor, *self.positives, *self.negatives, self.other]


class Miner:
    """Draws tuples from the `usable` clouds. A tuple stays in one group, whichever sensors that pools."""

    def __init__(self, positions: Array, groups: Array, usable: Array, settings: TupleSettings) -> None:
        self._positions, self._groups, self._settings = positions, groups, settings
        self._members = {group: np.flatnonzero(usable & (groups == group)) for group in set(groups[usable])}
        self._trees = {group: KDTree(positions[rows]) for group, rows in self._members.items()}
        near = np.zeros(len(positions), int)
        for group, rows in self._members.items():
            tree = self._trees[group]
            near[rows] = tree.query_ball_point(positions[rows], settings.positive_within, return_length=True)
        self.anchors = np.flatnonzero(near > settings.positives)
        if not len(self.anchors):
            raise HetprError(
                f"no cloud has {settings.positives} others within {settings.positive_within:g} m; "
                "lower spacing or held_out, or raise tuples.positive_within"
            )

    def draw(self, anchor: int, rng: np.random.Generator, descriptors: Array | None = None) -> Mined:
        """Return a tuple for one of `anchors`, or for another if its negatives cannot be found.

        `descriptors` has a row for each cloud, of zeros if it is unknown, by which hard negatives are chosen.
        """
        for _ in range(ATTEMPTS):
            if mined := self._attempt(anchor, rng, descriptors):
                return mined
            anchor = int(rng.choice(self.anchors))
        raise HetprError(
            f"the route is too short for {self._settings.negatives} negatives and one more, "
            f"{self._settings.negative_beyond:g} m away; record more, or lower those under `tuples`"
        )

    def paired(self, mined: Mined, rng: np.random.Generator) -> list[int]:
        """Return the anchor and each negative, each followed by a positive; by itself if it has none."""
        members = [mined.anchor, mined.positives[0]]
        for cloud in mined.negatives:
            near = self._positives(cloud)
            members += [cloud, int(rng.choice(near)) if len(near) else cloud]
        return members

    def _positives(self, cloud: int) -> Array:
        return np.setdiff1d(self._within(self._groups[cloud], [cloud], self._settings.positive_within), cloud)

    def _attempt(self, anchor: int, rng: np.random.Generator, descriptors: Array | None) -> Mined | None:
        own, group = self._settings, self._groups[anchor]
        positives = rng.choice(self._positives(anchor), own.positives, replace=False).tolist()
        close = self._within(group, [anchor, *positives], own.negative_beyond)
        far = np.setdiff1d(self._members[group], close, assume_unique=True)
        if len(far) <= own.negatives:
            return None
        hard = []
        if own.hard and descriptors is not None and descriptors[anchor].any():
            alike = far[np.argsort(-(descriptors @ descriptors[anchor])[far])[: LOOKALIKES * own.hard]]
            hard = rng.choice(alike, own.hard, replace=False).tolist()
        negatives = (
            hard + rng.choice(np.setdiff1d(far, hard), own.negatives - len(hard), replace=False).tolist()
        )
        others = np.setdiff1d(far, self._within(group, negatives, own.positive_within), assume_unique=True)
        return Mined(anchor, positives, negatives, int(rng.choice(others))) if len(others) else None

    def _within(self, group: int, clouds: list[int], metres: float) -> Array:
        found = self._trees[group].query_ball_point(self._positions[clouds], metres)
        return self._members[group][np.unique(np.concatenate(found))]
