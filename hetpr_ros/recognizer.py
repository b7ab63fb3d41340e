"""Scans in, recognitions out: the one pipeline that the node, `locate` and `evaluate` share."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .errors import HetprError
from .geometry.region import Region
from .geometry.trajectory import Trajectory
from .geometry.transforms import UP, transform
from .maps.indexes import open_index
from .maps.map import Map
from .methods import create_method
from .methods.base import Candidate
from .motion.body import without_body
from .reasons import BELOW_THRESHOLD, CODES, NO_CANDIDATE, NO_STRUCTURE
from .scans.aggregation import Submap, aggregate
from .scans.scan import Scan
from .scans.windows import covered, query_windows
from .scene.levelling import Surfaces, View
from .settings import LEARNED, QUERY_SPACING, Settings
from .support.kernels import Array
from .support.processes import forked
from .support.threads import cores, in_order
from .verification.verdict import confirm, verify

RANKED = 5  # places that an answer lists, for recall@5
REGION_SLACK = 12.0  # metres outside a region at which a place may still be the one that matches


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

    @property
    def accepted(self) -> bool:
        return not self.reason

    @property
    def code(self) -> str:
        """The reason as a word that programs can rely on."""
        return CODES[self.reason]

    @property
    def place(self) -> int | None:
        return self.ranking[0] if self.ranking else None


class Recognizer:
    """Locates clouds in one map with one method. It keeps no state between queries."""

    def __init__(self, map: Map | str | Path, settings: Settings | None = None) -> None:
        self.map = map if isinstance(map, Map) else Map(map)
        self.settings = settings or Settings()
        self.method = create_method(self.settings)
        self.method.load(self.map, open_index(self.map, self.method))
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
        with _timed(seconds, "preprocess"):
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
            allowed = self._places_in(region) & (True if allowed is None else allowed)
        seconds: dict[str, float] = {}
        with _timed(seconds, "level"):
            views = self._views(submap)
        count = max(ranked, self.settings.verification.candidates)
        candidates: list[tuple[Candidate, View]] = []
        for view in views if allowed is None or allowed.any() else []:
            with _timed(seconds, "describe"):
                descriptor = self.method.describe(view)
            with _timed(seconds, "search"):
                found = self.method.search(descriptor, count, allowed)
            if submap.sharp is not None:
                view = View(transform(view.T_level_sensor, submap.sharp), view.T_level_sensor)
            candidates += [(candidate, view) for candidate in found]
        if not candidates:
            return Recognition(submap.stamp_ns, NO_CANDIDATE if views else NO_STRUCTURE, seconds=seconds)
        candidates.sort(key=lambda found: -found[0].score)
        with _timed(seconds, "verify" if self.settings.verify else "search"):
            answer = self._judge(submap, candidates, region, allowed)
        ranking = tuple(dict.fromkeys([*answer.ranking, *(found.place for found, _ in candidates)]))[:ranked]
        return replace(answer, ranking=ranking, place_stamp_ns=self.map.stamp_of(ranking[0]), seconds=seconds)

    def confirms(self, submap: Submap, pose: Array) -> bool:
        """Return whether a cloud lies on the map at a pose that is expected, if not only there."""
        if not len(submap.points):
            return False
        view = View.of(submap.points, Surfaces(submap.points).level_near(self.map.up @ pose[:3, :3]))
        return confirm(self.map, view, pose, self.settings.verification, submap.anchor_scan)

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

        small_gicp keeps the interpreter's lock, so threads that verify mostly take turns.
        """
        self.warm_up()
        with ExitStack() as stack:
            # Forking is safe neither on other systems nor with PyTorch's threads and devices.
            if cores() > 1 and sys.platform == "linux" and self.settings.method != LEARNED:
                self._forked = stack.enter_context(forked(self.recognize_submap, cores()))
                stack.callback(setattr, self, "_forked", None)
            yield

    def _places_in(self, region: Region) -> Array:
        if not region.contains(self.map.positions, self.settings.max_range).any():
            raise HetprError("the rough position is nowhere near the map; give it in the map's coordinates")
        return region.contains(self.map.positions, REGION_SLACK)

    def _views(self, submap: Submap) -> list[View]:
        if not len(submap.points):
            return []
        if not self.settings.levelled:
            return [View.of(submap.points, None)]
        gravity_up = None if submap.T_odom_sensor is None else UP @ submap.T_odom_sensor[:3, :3]
        levels = Surfaces(submap.points).levels(gravity_up)[: 1 if self.method.any_attitude else None]
        return [View.of(submap.points, level) for level in levels]

    def _judge(
        self,
        submap: Submap,
        candidates: list[tuple[Candidate, View]],
        region: Region | None,
        allowed: Array | None,
    ) -> Recognition:
        stamp_ns = submap.stamp_ns
        if not self.settings.verify:
            best, view = candidates[0]
            reason = "" if best.confident else BELOW_THRESHOLD
            return Recognition(stamp_ns, reason, best.score, pose=best.T_map_level @ view.T_level_sensor)
        verdict = verify(
            self.map, self.method, candidates, self.settings.verification, region, submap.anchor_scan
        )
        if verdict.fit is None:
            return Recognition(stamp_ns, verdict.reason, verdict.score)
        pose = verdict.fit.pose
        return Recognition(
            stamp_ns,
            verdict.reason,
            verdict.score,
            (self.map.nearest_place(pose[:3, 3], allowed),),
            pose=pose,
            covariance=verdict.fit.covariance(),
            overlap=verdict.fit.overlap,
        )


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = seconds.get(stage, 0.0) + time.perf_counter() - start
