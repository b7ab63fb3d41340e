"""Which candidate fits best, and whether that is certain enough to accept. See docs/methods.md."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..geometry.region import Region
from ..geometry.transforms import SAME_DEGREES, inverse, same_pose, separation
from ..maps.map import Map
from ..methods.base import Candidate, Method
from ..reasons import CONTRADICTED, LOW_OVERLAP, MOVED, NO_STRUCTURE, RIVALLED, UNCONSTRAINED
from ..scene.levelling import View
from ..settings import VerificationSettings
from ..support.kernels import Array
from .fitting import FROM_AFAR, FROM_CLOSE_BY, Fit, Sample, agreement_of_part, fit, overlap_elsewhere

WITNESS_SHARE = 0.5
# by which an expected pose may be off
DRIFT_METRES = 1.0
DRIFT_DEGREES = 3.0
GOOD_AGREEMENT = 0.7
NO_RIVAL = 0.1  # a candidate that is sure to trail by this much more than the margin is not registered
# Conflict is taken off the constraint: a little where the scan fits well, as when cars have moved, and
# much where it does not.
CONFLICT_COST = 0.2
CONFLICT_COST_PER_MISS = 2.0
# Aisles and rooms look alike, so indoors a fit must lead by more, above all if it leaves much unexplained.
INDOOR_MARGIN = 0.1
INDOOR_MARGIN_PER_MISS = 1.25


@dataclass(frozen=True)
class Verdict:
    fit: Fit | None
    score: float
    reason: str  # empty if the fit is accepted


def verify(
    lidar_map: Map,
    method: Method,
    candidates: Sequence[tuple[Candidate, View]],
    rules: VerificationSettings,
    region: Region | None,
    anchor_scan: Array | None = None,
) -> Verdict:
    """Register the best candidates, which come best first, and judge the one that agrees most.

    `anchor_scan` is the anchor frame of a merged window, which must bear the pose out by itself.
    """
    samples: dict[int, Sample] = {}
    fits: list[Fit] = []
    for candidate, view in candidates[: rules.candidates]:
        if fits and candidate.score < method.rival_share * candidates[0][0].score:
            break
        if method.slack and any(_leads_to(candidate, view, earlier, method.slack) for earlier in fits):
            continue
        if id(view) not in samples:
            samples[id(view)] = Sample(
                view, lidar_map.scale, effort=FROM_AFAR if method.slack else FROM_CLOSE_BY
            )
        sample = samples[id(view)]
        leading = max((earlier.agreement for earlier in fits), default=0.0)
        needed = leading - (rules.min_margin + NO_RIVAL) / lidar_map.scale
        fitted = fit(lidar_map, sample, candidate, method.slack, needed) if sample.prepared else None
        if fitted and (region is None or region.contains(fitted.pose[:3, 3])):
            fits.append(fitted)
    if not fits:
        return Verdict(None, -1.0, LOW_OVERLAP if any(s.prepared for s in samples.values()) else NO_STRUCTURE)
    verdict = _judge(lidar_map, fits, rules)
    if verdict.fit and not verdict.reason and not _witnessed(lidar_map, verdict.fit, anchor_scan):
        return Verdict(verdict.fit, 0.0, MOVED)
    return verdict


def confirm(
    lidar_map: Map, view: View, pose: Array, rules: VerificationSettings, anchor_scan: Array | None
) -> bool:
    """Return whether a query, registered from an expected pose, stays there and fits well."""
    sample, start = Sample(view, lidar_map.scale), pose @ inverse(view.T_level_sensor)
    candidate = Candidate(lidar_map.nearest_place(pose[:3, 3]), 0.0, True, lambda: start)
    fitted = fit(lidar_map, sample, candidate, 0.0) if sample.prepared else None
    if fitted is None or fitted.agreement < 2 * rules.min_overlap:
        return False
    metres, degrees = separation(fitted.pose, pose)
    return (
        metres < DRIFT_METRES * lidar_map.scale
        and degrees < DRIFT_DEGREES
        and _witnessed(lidar_map, fitted, anchor_scan)
    )


def _witnessed(lidar_map: Map, fitted: Fit, anchor_scan: Array | None) -> bool:
    """Return whether a window's anchor frame agrees with the map about as well as the window does."""
    if anchor_scan is None:
        return True
    return agreement_of_part(fitted, anchor_scan, lidar_map.scale) > WITNESS_SHARE * fitted.agreement


def _leads_to(candidate: Candidate, view: View, earlier: Fit, slack: float) -> bool:
    """Return whether a candidate would only repeat a good fit, as that fit's neighbouring places do."""
    metres, degrees = separation(candidate.T_map_level @ view.T_level_sensor, earlier.pose)
    return earlier.agreement > GOOD_AGREEMENT and metres < 1.5 * slack and degrees < SAME_DEGREES


def _judge(lidar_map: Map, fits: list[Fit], rules: VerificationSettings) -> Verdict:
    best, scale = max(fits, key=lambda fitted: fitted.agreement), lidar_map.scale
    if best.agreement < rules.min_overlap:
        # Among fits that all fail, the method's own first choice is the likeliest place.
        reason = LOW_OVERLAP if best.overlap < 2 * rules.min_overlap else CONTRADICTED
        return Verdict(fits[0], max(best.agreement - rules.min_overlap, -1.0), reason)

    doubt = best.conflict / scale * (CONFLICT_COST + CONFLICT_COST_PER_MISS * (1 - best.overlap))
    constraint = best.overlap - overlap_elsewhere(lidar_map, best) - doubt
    rivals = [other for other in fits if not same_pose(other.pose, best.pose, scale)]
    margin = best.agreement - max([0.0, *(rival.agreement for rival in rivals)])
    if scale < 1:
        margin -= INDOOR_MARGIN + INDOOR_MARGIN_PER_MISS * (1 - best.overlap)
        # What fits in a second spot, such as a bare corner, may fit in a third that the map never saw.
        margin = min([margin, *(2 * (best.overlap - rival.overlap) for rival in rivals)])
    score = min(constraint, margin / 2)
    if constraint < rules.min_constraint:
        return Verdict(best, score, UNCONSTRAINED)
    return Verdict(best, score, RIVALLED if margin < rules.min_margin else "")
