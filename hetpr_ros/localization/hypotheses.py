"""Where the path may lie in the map, and the evidence that each answer has gathered along it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.transforms import inverse, same_pose
from ..settings import VerificationSettings
from ..support.kernels import Array
from ..verification.evidence import WEIGHTS
from ..verification.measure import Fit, Start
from ..verification.verdict import CROWD, UNIT, anchored

# Evidence is in log odds, counted once for each stretch of path that shows a new view.
KEPT = 6
# A lead that moved clutter may give by chance adds up to nothing: where none has moved, and where much has.
CHANCE = (0.33, 0.6)
CONFIRMED = 1.0  # the lead that must have added up
SETTLED = 2.5  # the most that is remembered, and what a prior is worth
OVERRULED = 0.75  # share of the margin by which a pose may trail in this search, and still be confirmed


@dataclass(eq=False)
class Hypothesis:
    T_map_path: Array
    place: int
    evidence: float  # 0 for the leader, and less for the others
    handicap: float = 0.0
    offered: bool = False  # whether the chosen method has ever proposed it
    fit: Fit | None = None  # of the last search

    def start(self, T_path_sensor: Array) -> Start:
        return Start(self.T_map_path @ T_path_sensor, self.place, self.handicap)


class Hypotheses:
    """Each pose that a search has found is followed from then on. One more stands for all the others."""

    def __init__(self, rules: VerificationSettings) -> None:
        self.all: list[Hypothesis] = []  # the leader first
        self._rules, self._others = rules, 0.0

    def settle(self, own: Hypothesis) -> None:
        """Take one for right, until the evidence says otherwise."""
        own.evidence, self._others = 0.0, -SETTLED
        self.all = [own]

    def weigh(
        self,
        fits: Sequence[Fit],
        T_path_sensor: Array,
        novelty: float,
        offered: Callable[[Fit], bool],
        favoured: Callable[[Array], bool],
    ) -> None:
        """Take in a search, whose view is new by a share of `novelty`. `favoured` tells a prior's poses."""
        known, self.all, fresh = self.all, [], -np.inf
        admitted: list[tuple[Hypothesis, float]] = []
        for fit in fits:
            same = [old for old in known if self._is(old, fit, T_path_sensor)]
            if fit.evidence.odds_of_being_mapped() < 0 and not (same and same[0] is known[0]):
                continue
            own = same[0] if same else Hypothesis(np.eye(4), fit.place, self._others, fit.handicap)
            known = [old for old in known if all(old is not other for other in same)]
            own.T_map_path, own.fit = fit.pose @ inverse(T_path_sensor), fit
            own.offered |= offered(fit)
            if favoured(fit.pose):
                admitted.append((own, fit.odds))
            fresh = fresh if same else max(fresh, fit.odds)
            self.all.append(own)
        if not self.all:
            self._others = 0.0
            return
        # A prior says nothing between the poses that it admits, so this view counts in full among them.
        for own, own_odds in admitted:
            behind = max(max(other for _, other in admitted) - own_odds - CHANCE[1], 0)
            own.evidence, own.offered = SETTLED - (1 - novelty) * behind, True
        odds = np.array([own.fit.odds for own in self.all if own.fit])
        best = fits[0]
        moved = best.evidence.movable / (best.evidence.movable + WEIGHTS.doubt)
        chance = float(np.interp(moved, [0, 1], CHANCE))
        # Being off the map has a margin of its own, so chance is not allowed for twice.
        off_map = best.odds - best.mapped + self._rules.min_margin * UNIT / 2
        others = max(fresh, off_map - chance, odds.min() if len(odds) >= CROWD else -np.inf)
        odds, before = np.append(odds, others), np.array([*(own.evidence for own in self.all), self._others])
        rivals = np.where(odds == odds.max(), np.sort(odds)[-2], odds.max())
        evidence = before - before.max()
        evidence = np.clip(evidence + novelty * (odds - rivals + chance), None, 0)
        evidence = np.maximum(evidence - evidence.max(), -SETTLED)
        self._others = float(evidence[-1])
        for own, value in zip(self.all, evidence, strict=False):
            own.evidence = float(value)
        self.all.sort(key=lambda own: -own.evidence)
        self.all = [own for own in self.all[:KEPT] if own.evidence > -SETTLED]

    def confirmed(self, best: Fit, distinctive: bool) -> Hypothesis | None:
        """Return the hypothesis that is certain enough, if any. `best` is the last search's best fit."""
        if distinctive and not best.loose_directions:
            return next((own for own in self.all if own.fit is best and own.offered), None)
        if not self.all or (fit := (leader := self.all[0]).fit) is None or not leader.offered:
            return None
        margin, rules = self._rules.min_margin * UNIT, self._rules
        if self.lead(leader) < CONFIRMED or best.odds - fit.odds > OVERRULED * margin:
            return None
        mapped = fit.mapped > margin / 2 and fit.evidence.overlap > rules.min_overlap
        return (
            leader
            if mapped
            and not fit.loose_directions
            and fit.constraint > rules.min_constraint * UNIT / 2
            and anchored(fit)
            else None
        )

    def lead(self, own: Hypothesis) -> float:
        return own.evidence - max([self._others, *(other.evidence for other in self.all if other is not own)])

    @staticmethod
    def _is(old: Hypothesis, fit: Fit, T_path_sensor: Array) -> bool:
        return same_pose(old.T_map_path @ T_path_sensor, fit.pose, 1.5 * fit.sample.elsewhere)
