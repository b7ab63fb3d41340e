"""The figures of the HeLiPR benchmark. docs/evaluation.md defines them."""

from dataclasses import dataclass

import numpy as np

from ..support.kernels import Array


@dataclass(frozen=True)
class Outcomes:
    """Per query: its score (-inf without an answer), whether it is a revisit, and the first right rank."""

    scores: Array
    revisit: Array
    ranks: Array  # 1 if the best place is right; inf if no listed place is

    def recall_at(self, n: int) -> float | None:
        return self._per_revisit((self.ranks[self.revisit] <= n).sum())

    def curve(self) -> tuple[Array, Array]:
        """Return precision and recall as the threshold falls through every score, by RING's convention.

        An accepted wrong place is a false positive. Only a rejected revisit is a false negative.
        """
        accepted, right, revisits = self._counts()
        missed = self.revisit.sum() - revisits
        return right / accepted, right / np.maximum(right + missed, 1)

    def auc(self) -> float | None:
        """Return the trapezoid over recall, from recall 0 at the first threshold's precision."""
        precision, recall = self.curve()
        heights = (precision + np.concatenate([precision[:1], precision[:-1]])) / 2
        return float(np.diff(recall, prepend=0) @ heights) if self.revisit.any() else None

    def max_f1(self) -> float | None:
        precision, recall = self.curve()
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
        return float(f1.max(initial=0)) if self.revisit.any() else None

    def average_precision(self) -> float | None:
        """Return the area under precision, with recall taken over all revisits."""
        accepted, right, _ = self._counts()
        return self._per_revisit(np.diff(right, prepend=0) @ (right / accepted))

    def _counts(self) -> tuple[Array, Array, Array]:
        """Return how many queries, right answers and revisits score at least each distinct score."""
        order = np.argsort(-self.scores, kind="stable")[: np.isfinite(self.scores).sum()]
        last = np.flatnonzero(np.diff(self.scores[order], append=-np.inf))
        return last + 1, np.cumsum(self.ranks[order] == 1)[last], np.cumsum(self.revisit[order])[last]

    def _per_revisit(self, count: float) -> float | None:
        return float(count / self.revisit.sum()) if self.revisit.any() else None
