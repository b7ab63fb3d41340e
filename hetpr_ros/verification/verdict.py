"""Whether the best fit is certain enough to accept. See docs/methods.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.transforms import separation
from ..reasons import CONTRADICTED, LOW_OVERLAP, MOVED, RIVALLED, UNCONSTRAINED
from ..scene.rays import SHORT, hits_along
from ..settings import VerificationSettings
from .measure import STOREY, Fit

UNIT = 5.5  # log odds that make a score, or a setting's margin, of 1
FORESEEN = 0.6  # log odds
CONTRADICTING = 0.1  # share of the rays; with fewer against it, a scan just shows too little of the map
CROWD = 4  # where so many poses fit, there may be more of their kind than were found
CROWDED_MARGIN = 1.5  # times the usual, by which the best must lead where the scene repeats
FLOORS_MARGIN = 2.0  # and where another floor fits too: only what stands about then tells them apart
SAME_WAY = 45.0  # degrees
ANCHOR_RAYS = 200
ANCHOR_SHORT = 0.07  # share of its rays that may end in free space, beyond that of the older frames
ANCHOR_SHARE = 0.4  # of the older frames' share of rays on the map, which the anchor scan must reach
ANCHOR_STEP = 0.3  # m between the spots along the window's path at which the anchor scan is tried
ANCHOR_GAIN = 0.08  # share of its rays that it may gain at another of them


class Verdict(NamedTuple):
    score: float  # the least lead over any alternative
    reason: str  # empty if the best fit is accepted


def judge(fits: Sequence[Fit], rules: VerificationSettings, foreseen: bool = False) -> Verdict:
    """Weigh the first fit against being off the map, against a step aside, and against the others.

    A search off the map ends anywhere, so a fit that was `foreseen` is likelier to be on it. That says
    nothing against its rivals: after a lift ride, the old pose fits as well as the true one.
    """
    best, *rivals = fits
    evidence = best.evidence
    mapped = (best.mapped + FORESEEN * foreseen) / UNIT
    if mapped < rules.min_margin or evidence.overlap < rules.min_overlap:
        against = evidence.short + evidence.crossed + evidence.astray
        contradicted = against > max(evidence.unknown, CONTRADICTING * evidence.rays)
        return Verdict(min(mapped - rules.min_margin, 0), CONTRADICTED if contradicted else LOW_OVERLAP)
    margin = min([mapped, *(best.lead_over(rival) / UNIT for rival in rivals)])
    if (constraint := best.constraint / UNIT) < rules.min_constraint:
        return Verdict(min(margin, constraint), UNCONSTRAINED)
    if best.loose_directions > 1:  # as before a lone wall; a step aside has tried only one of them
        return Verdict(0.0, UNCONSTRAINED)
    times = FLOORS_MARGIN if _on_like_floors(fits) else CROWDED_MARGIN if _repeats(fits, rules) else 1
    if margin < rules.min_margin * times:
        return Verdict(margin, RIVALLED)
    return Verdict(margin, "") if anchored(best) else Verdict(0.0, MOVED)


def _repeats(fits: Sequence[Fit], rules: VerificationSettings) -> bool:
    """Return whether a crowd of poses would each pass alone, and most are shifted rather than turned."""
    crowd = [fit for fit in fits if fit.evidence.odds_of_being_mapped() > rules.min_margin * UNIT]
    shifted = sum(separation(fit.pose, fits[0].pose)[1] < SAME_WAY for fit in crowd)
    return len(crowd) >= CROWD and shifted > len(crowd) / 2


def _on_like_floors(fits: Sequence[Fit]) -> bool:
    """Return whether the query fits the map straight above or below the first fit too."""
    best, *rivals = fits
    for rival in rivals:
        x, y, z = (best.local.T_local_map @ rival.pose - best.T_local_sensor)[:3, 3]
        stacked = np.hypot(x, y) < best.sample.elsewhere and abs(z) > STOREY
        stacked &= separation(rival.pose, best.pose)[1] < SAME_WAY
        if stacked and rival.evidence.odds_of_being_mapped() > 0:
            return True
    return False


def anchored(best: Fit) -> bool:
    """Return whether a window's anchor scan is where its older frames put it.

    They may be from before a carry, or have been merged by odometry that slipped or stalled.
    """
    sample, on_map = best.sample, best.ends < SHORT
    if (own := sample.points[:, 3] == 0).all():
        return True
    if not own.any() or on_map[own].mean() < ANCHOR_SHARE * on_map[~own].mean():
        return False
    if (best.ends[own] == SHORT).mean() > (best.ends[~own] == SHORT).mean() + ANCHOR_SHORT:
        return False
    path = sample.origins[np.linalg.norm(sample.origins, axis=1).argmax(), :3]
    if (length := float(np.linalg.norm(path))) < sample.elsewhere:
        return True
    shifts = np.arange(-(steps := int(length / ANCHOR_STEP)), steps + 1) * ANCHOR_STEP
    points = sample.points[own][:: own.sum() // ANCHOR_RAYS + 1].copy()
    way = best.T_local_sensor[:3, :3] @ path / length
    shares = hits_along(best.local.surfels, points, best.T_local_sensor, np.outer(shifts, way)).mean(axis=1)
    near = np.abs(shifts) < sample.elsewhere / 2
    return bool(shares[~near].max(initial=0) < shares[near].max() + ANCHOR_GAIN)
