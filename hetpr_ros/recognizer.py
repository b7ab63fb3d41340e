"""Scans in, recognitions out: the one pipeline that the node, `locate` and `evaluate` share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .errors import HetprError
from .geometry.region import Region
from .geometry.trajectory import Trajectory
from .maps.map import Map
from .motion.body import without_body
from .reasons import BELOW_THRESHOLD, CODES, LOW_OVERLAP, NO_CANDIDATE, NO_STRUCTURE, RIVALLED, UNCONSTRAINED
from .scans.aggregation import Submap, aggregate
from .scans.scan import Scan
from .scans.windows import covered, query_windows
from .settings import LEARNED, QUERY_SPACING, Settings
from .support.kernels import Array
from .support.processes import forked
from .support.threads import cores, in_order
from .verification.evidence import Evidence
from .verification.search import Search, Searcher, timed
from .verification.verdict import judge

RANKED = 5  # places that an answer lists, for recall@5
FREE_METRES = 0.5  # a direction with a greater deviation is not constrained


class Measurement(NamedTuple):
    """A pose that was registered and weighed."""

    pose: Array  # T_map_sensor
    odds: float  # logarithmic; only differences between the poses of one query mean anything
    evidence: Evidence


@dataclass(frozen=True)
class Recognition:
    """The answer to one query. Use `pose` only if `accepted`; otherwise it is the best guess."""

    stamp_ns: int
    reason: str  # why it is not accepted; empty if it is
    score: float | None = None  # higher is better
    ranking: tuple[int, ...] = ()  # places, best first
    place_stamp_ns: int | None = None
    pose: Array | None = None  # T_map_sensor
    covariance: Array | None = None  # 6 x 6: position, then rotation about the map's axes
    overlap: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    measurements: tuple[Measurement, ...] = ()  # the best pose, then its rivals

    @property
    def accepted(self) -> bool:
        return not self.reason

    @property
    def code(self) -> str:
        """The reason as a word that programs can rely on."""
        return CODES[self.reason]

    @property
    def unconstrained(self) -> Array:
        """The directions in the map, as rows, along which the scene does not fix the position."""
        if self.covariance is None:
            return np.eye(3)
        variances, axes = np.linalg.eigh(self.covariance[:3, :3])
        return axes.T[variances > FREE_METRES**2]

    @property
    def place(self) -> int | None:
        return self.ranking[0] if self.ranking else None


class Recognizer:
    """Locates clouds in one map with one method. It keeps no state between queries."""

    def __init__(self, map: Map | str | Path, settings: Settings | None = None) -> None:
        self.map = map if isinstance(map, Map) else Map(map)
        self.settings = settings or Settings()
        self.searcher = Searcher(self.map, self.settings)
        self.method = self.searcher.method
        self._forked: Callable[[Submap, Region | None], Recognition] | None = None

    def recognize(
        self,
        frames: Scan | Sequence[Scan] | Array,
        odometry: Trajectory | None = None,
        region: Region | None = None,
    ) -> Recognition:
        """Locate an array of points, a scan, or a window of scans that `odometry` brings together."""
        if isinstance(frames, np.ndarray):
            frames = Scan.from_array(frames)
        window = [frames] if isinstance(frames, Scan) else frames
        if not window:
            raise HetprError("there is no scan to locate; give at least one")
        if odometry and not all(odometry.covers(scan.stamp_ns) for scan in window):
            raise HetprError(f"the poses of {odometry.name} do not cover the scans' times; give some that do")
        seconds: dict[str, float] = {}
        with timed(seconds, "preprocess"):
            submap = aggregate(
                [without_body(scan, self.settings) for scan in window], odometry, self.settings
            )
        answer = (self._forked or self.recognize_submap)(submap, region)
        return replace(answer, seconds=seconds | answer.seconds)

    def replay(
        self,
        scans: Iterable[Scan],
        odometry: Trajectory | None = None,
        spacing: float = QUERY_SPACING,
        region: Region | None = None,
    ) -> Iterator[Recognition]:
        """Answer a query every `spacing` metres of odometry; without odometry, for each window in turn."""
        usable = covered(scans, odometry) if odometry else covered(scans)
        windows = query_windows(usable, odometry, spacing, self.settings)
        each = in_order if isinstance(scans, Sized) else map  # reading ahead would hold up a live stream
        yield from each(lambda window: self.recognize(window, odometry, region), windows)

    def recognize_submap(
        self, submap: Submap, region: Region | None = None, allowed: Array | None = None, ranked: int = RANKED
    ) -> Recognition:
        """Locate a cloud that is aggregated already, among the places that `allowed` marks."""
        if region:
            allowed = self.searcher.places_in(region) & (True if allowed is None else allowed)
        return self.answer(self.searcher.search(submap, allowed, region, ranked), allowed, ranked)

    def answer(self, search: Search, allowed: Array | None = None, ranked: int = RANKED) -> Recognition:
        """Judge what a search has found."""
        stamp_ns, seconds, fits = search.stamp_ns, search.seconds, search.fits
        if not search.offers:
            return Recognition(stamp_ns, NO_CANDIDATE if search.views else NO_STRUCTURE, seconds=seconds)
        first, places = search.offers[0], [offer.candidate.place for offer in search.offers]
        if not self.settings.verify:
            reason = "" if first.candidate.confident else BELOW_THRESHOLD
            answer = Recognition(stamp_ns, reason, first.candidate.score, pose=first.pose)
        elif not fits:
            answer = Recognition(stamp_ns, LOW_OVERLAP if search.sample else NO_STRUCTURE, -1.0)
        else:
            with timed(seconds, "verify"):
                score, reason = judge(fits, self.settings.verification)
            best = fits[0]
            measured = tuple(Measurement(fit.pose, fit.odds, fit.evidence) for fit in fits)
            if not search.offered(best):  # the answer is to be the chosen method's own
                answer = Recognition(
                    stamp_ns, RIVALLED if score > 0 else reason or RIVALLED, -1.0, pose=first.pose
                )
            else:
                # Among fits that all fail, the method's own first choice is the likeliest place.
                places[:0] = [self.map.nearest_place(best.pose[:3, 3], allowed)] * (score > 0)
                answer = Recognition(
                    stamp_ns,
                    reason,
                    score,
                    pose=best.pose,
                    covariance=best.sliding_covariance if reason == UNCONSTRAINED else best.covariance,
                    overlap=best.evidence.overlap,
                )
            answer = replace(answer, measurements=measured)
        ranking = tuple(dict.fromkeys(places))[:ranked]
        return replace(answer, ranking=ranking, place_stamp_ns=self.map.stamp_of(ranking[0]), seconds=seconds)

    def warm_up(self) -> None:
        """Compile or load every kernel that a query needs, by locating one of the map's own places."""
        points = self.map.cloud(len(self.map) // 2, self.settings)
        records = np.zeros(len(points), [(name, np.float32) for name in ("x", "y", "z", "time")])
        records["x"], records["y"], records["z"] = points[:, :3].T
        records["time"] = np.linspace(0, 0.1, len(points))
        aggregate([Scan(0, records)], Trajectory.from_matrices([0], [np.eye(4)]), self.settings)
        self.recognize_submap(Submap(0, points))

    @contextmanager
    def in_processes(self) -> Iterator[None]:
        """Warm up, and within this block let copies of the process answer. No other thread may be at work.

        Threads would take turns at the interpreter between their kernels.
        """
        self.warm_up()
        with ExitStack() as stack:
            # Forking is safe neither on other systems nor with PyTorch's threads and devices.
            if cores() > 1 and sys.platform == "linux" and self.settings.method != LEARNED:
                self._forked = stack.enter_context(forked(self.recognize_submap, cores()))
                stack.callback(setattr, self, "_forked", None)
            yield
