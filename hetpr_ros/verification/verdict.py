"""Which candidate fits best, and whether that is certain enough to accept."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..clouds.levelling import View
from ..clouds.transforms import same_pose
from ..maps.place_map import Map
from ..methods.base import Candidate, Method, Region
from ..settings import VerificationSettings
from .fitting import Fit, Sample, fit, overlap_elsewhere

NO_STRUCTURE = "no match: too little structure in view"
LOW_OVERLAP = "no match: low overlap with the map"
UNCONSTRAINED = "ambiguous: fits as well when slid along"
RIVALLED = "ambiguous: another place fits as well"


@dataclass(frozen=True)
class Verdict:
    fit: Fit | None
    score: float
    reason: str  # empty if the fit is accepted


def verify(
    site: Map,
    method: Method,
    candidates: Sequence[tuple[Candidate, View]],
    rules: VerificationSettings,
    region: Region | None,
) -> Verdict:
    """Register the best candidates, which come best first, and judge the one that overlaps most."""
    samples: dict[int, Sample] = {}
    fits: list[Fit] = []
    for candidate, view in candidates[: rules.candidates]:
        if fits and candidate.score < method.rival_share * candidates[0][0].score:
            break
        if id(view) not in samples:
            samples[id(view)] = Sample(view, site.scale)
        sample = samples[id(view)]
        fitted = fit(site, sample, candidate, method.slack) if sample.prepared else None
        if fitted and (region is None or region.contains(fitted.pose[:3, 3])):
            fits.append(fitted)
    if not fits:
        return Verdict(None, -1.0, LOW_OVERLAP if any(s.prepared for s in samples.values()) else NO_STRUCTURE)

    best = max(fits, key=lambda fitted: fitted.overlap)
    rivals = [other.overlap for other in fits if not same_pose(other.pose, best.pose, site.scale)]
    margin = best.overlap - max(rivals, default=0.0)
    constraint = best.overlap - overlap_elsewhere(best, site.scale)
    score = min(margin, constraint)
    if best.overlap < rules.min_overlap:
        reason = LOW_OVERLAP
    elif constraint < rules.min_constraint:
        reason = UNCONSTRAINED
    elif margin < rules.min_margin:
        reason = RIVALLED
    else:
        return Verdict(best, score, "")
    return Verdict(fits[0], score, reason)
