"""Holding ground out of training, and measuring recall on it."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..errors import HetprError
from ..scans.windows import Spacing
from ..support.kernels import Array
from .recipe import Recipe


class HeldOut:
    """The end of each group's first recording, with all that any recording of the group has near it."""

    def __init__(self, positions: Array, recordings: Array, groups: Array, recipe: Recipe) -> None:
        radius, gaps = recipe.tuples.positive_within, np.full(len(positions), np.inf)
        for group in np.unique(groups) if recipe.held_out else []:
            members = groups == group
            route = positions[recordings == recordings[members][0]]
            end = route[int(len(route) * (1 - recipe.held_out)) :]
            gaps[members] = KDTree(end).query(positions[members])[0]
        self.trainable: Array = gaps > 2 * radius  # so no trained cloud is a positive of a held-out one
        pickers = [Spacing(recipe.place_spacing) for _ in range(recordings.max() + 1)]
        self.clouds = [i for i in np.flatnonzero(gaps <= radius) if pickers[recordings[i]].due(positions[i])]

        # By query and map recording: their rows in `clouds`, which places are right, and which are allowed.
        self._trials: list[tuple[Array, Array, Array, Array]] = []
        rows = [np.flatnonzero(recordings[self.clouds] == own) for own in np.unique(recordings[self.clouds])]
        positions, groups = positions[self.clouds], groups[self.clouds]
        for queries in rows:
            for places in (own for own in rows if groups[own[0]] == groups[queries[0]]):
                metres = cdist(positions[queries], positions[places])
                allowed = metres > (radius / 2 if places is queries else -1)
                right = allowed & (metres <= radius)
                if (revisit := right.any(axis=1)).any():
                    self._trials.append((queries[revisit], places, right[revisit], allowed[revisit]))
        if recipe.held_out and not self._trials:
            raise HetprError("no held-out cloud has another near it; raise held_out, or set it to 0")

    def recall(self, descriptors: Array) -> float:
        """Return recall@1 of the `clouds`, averaged over each recording in each one's map.

        In its own recording's map, a query may not use the places within half the radius.
        """
        recalls = []
        for queries, places, right, allowed in self._trials:
            best = np.where(allowed, descriptors[queries] @ descriptors[places].T, -np.inf).argmax(axis=1)
            recalls.append(right[np.arange(len(best)), best].mean())
        return float(np.mean(recalls))
