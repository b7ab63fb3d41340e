"""When to search, and what each search adds to the hypotheses."""

from collections import deque
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import HetprError
from ..geometry.region import Region
from ..geometry.transforms import same_pose, separation
from ..recognizer import Recognition, Recognizer
from ..scene.ground import SENSOR_HEIGHT
from ..support.kernels import Array
from ..verification.measure import Start, fit
from ..verification.rivals import SEARCH_SLACK, contenders, ranked
from ..verification.search import Search
from ..verification.verdict import judge
from .estimate import Prior
from .frames import Frame
from .hypotheses import Hypotheses, Hypothesis
from .priors import LASTS, Clue
from .trail import Trail, submap_of

# Distances are in typical ranges of the scan, so that they suit a corridor and a street alike.
STEP = 0.02  # between searches, for each scan of the wait, and at least
LEAST_STEP = 0.3  # m
TURN = 20.0  # degrees that make a search due too
NEW_VIEW = 0.5  # after which the evidence of a search counts in full, and at least
LEAST_NEW_VIEW = 3.0  # m
NEW_TURN = 120.0  # degrees, likewise
WHILE_TRACKING = 2.0  # between searches while localised, and at least
LEAST_WHILE_TRACKING = 10.0  # m
LONGEST_WAIT = 12  # scans between searches; the first ones come sooner, as the window fills
CLUES = 4


class Found(NamedTuple):
    answer: Recognition
    confirmed: Hypothesis | None  # if it is not the one being tracked
    outvoted: bool  # whether that one has lost its lead


class _Asked(NamedTuple):
    search: "Future[Search]"
    T_path_sensor: Array
    novelty: float
    clues: list[Clue]


class Finder:
    def __init__(self, recognizer: Recognizer, pool: Executor | None, period: float) -> None:
        self._recognizer, self._pool, self._period_ns = recognizer, pool, round(period * 1e9)
        self._priors: deque[Prior | Region] = deque(maxlen=CLUES)
        self._clues: deque[Clue] = deque(maxlen=CLUES)
        self._floor: Array | None = None  # up in the path's frame, and the sensor's height
        self._asked_ns: int | None = None
        self._former: Array | None = None  # T_map_path when the pose was last tracked
        self.restart(None)

    @property
    def leader(self) -> Hypothesis | None:
        return self._tracked or next(iter(self._hypotheses.all), None)

    @property
    def T_map_path(self) -> Array:
        assert self._tracked
        return self._tracked.T_map_path

    def restart(self, old: Hypothesis | None, keep_priors: bool = False) -> None:
        """Forget the trail and all evidence. An `old` hypothesis competes again, with no lead."""
        self._hypotheses, self._trail = Hypotheses(self._recognizer.settings.verification), Trail()
        self._hypotheses.all = (
            [Hypothesis(old.T_map_path, old.place, 0.0, old.handicap, old.offered)] if old else []
        )
        if not keep_priors:
            self._clues.clear()
        self._tracked: Hypothesis | None = None
        self._running: _Asked | None = None
        self._searched: Frame | None = None
        self._waited, self._wait, self._urgent = 0, 0, False

    def forget(self) -> None:
        """Start as if no pose had ever been known."""
        self._former = None
        self.restart(None)

    def adopt(self, hypothesis: Hypothesis) -> None:
        """Note that a pose is tracked from now on."""
        self._hypotheses.settle(hypothesis)
        self._running, self._former = None, None
        self._tracked = hypothesis

    def release(self) -> None:
        """Note that the pose is no longer tracked. It keeps no lead either."""
        trail, self._former = self._trail, self._tracked.T_map_path if self._tracked else self._former
        self.restart(self._tracked)
        self._trail = trail

    def add_prior(self, prior: Prior | Region) -> None:
        self._priors.append(prior)

    def add(self, frame: Frame, window: int) -> None:
        self._trail.add(frame, window)
        self._waited += 1
        while self._priors:
            clue = Clue(self._priors.popleft(), frame.pose, frame.travelled)
            if not (self._tracked and clue.admits(self.T_map_path @ frame.pose, frame.pose)):
                self._clues.append(clue)
                self._urgent = True

    def floor_at(self, T_path_sensor: Array) -> Array | None:
        """Return the plane of the ground in the sensor's frame, as the last search saw it."""
        return (
            None
            if self._floor is None
            else np.append(self._floor[:3] @ T_path_sensor[:3, :3], self._floor[3])
        )

    def poll(self, frame: Frame) -> Found | None:
        """Start a search at a frame if one is due, and return the outcome of one that has ended."""
        if self._running is None and self._due(frame):
            self._running = self._ask(frame)
        if self._running is None or not self._running.search.done():
            return None
        asked, self._running = self._running, None
        return self._take_in(asked)

    def _due(self, frame: Frame) -> bool:
        if self._asked_ns is not None and 0 <= frame.scan.stamp_ns - self._asked_ns < self._period_ns:
            return False
        if self._searched is None or self._urgent:
            return True
        metres, degrees = separation(self._searched.pose, frame.pose)
        if self._tracked:
            return metres > max(WHILE_TRACKING * frame.lever, LEAST_WHILE_TRACKING)
        return (
            metres > max(STEP * self._wait * frame.lever, LEAST_STEP)
            or degrees > TURN
            or self._waited >= self._wait
        )

    def _ask(self, frame: Frame) -> _Asked:
        metres, degrees = separation(self._searched.pose, frame.pose) if self._searched else (np.inf, 0.0)
        novelty = min(metres / max(NEW_VIEW * frame.lever, LEAST_NEW_VIEW) + degrees / NEW_TURN, 1.0)
        self._searched, self._asked_ns, self._urgent = frame, frame.scan.stamp_ns, False
        self._waited, self._wait = 0, min(self._wait + 1, LONGEST_WAIT)
        clues = [clue for clue in self._clues if frame.travelled - clue.travelled < LASTS]
        job = *self._trail.frames(), [own.start(frame.pose) for own in self._hypotheses.all], clues
        search: Future[Search] = self._pool.submit(self._search, *job) if self._pool else Future()
        if not self._pool:
            search.set_result(self._search(*job))
        return _Asked(search, frame.pose, novelty, clues)

    def _search(self, frames: list[Frame], window: int, known: list[Start], clues: list[Clue]) -> Search:
        """Search for the trail, and measure known and suspected poses beside what is found."""
        searcher, settings, here = self._recognizer.searcher, self._recognizer.settings, frames[0].pose
        submap = submap_of(frames, len(frames) if settings.needs.any_extent else window, settings)
        search = searcher.search(submap, None, None, 1)
        if not (sample := search.sample or searcher.sample_of(submap, search.views)):
            return search
        lidar_map, fits = searcher.map, list(search.fits)
        for start in known:
            if not any(same_pose(start.pose, found.pose, sample.elsewhere) for found in fits):
                start = start._replace(place=lidar_map.nearest_place(start.pose[:3, 3]))
                fits.append(fit(searcher.maps, sample, start, SEARCH_SLACK / 2))
        for clue in clues:
            with suppress(HetprError):  # a prior that is nowhere near the map
                places = searcher.places_in(clue.region(separation(clue.T_path_sensor, here)[0]))
                offered = searcher.starts_among(
                    search.views, places, partial(clue.admits, T_path_sensor=here)
                )
                fits += contenders(searcher.maps, sample, [clue.starts(lidar_map, here), offered], None)
        search.fits = ranked(fits)
        return search

    def _take_in(self, asked: _Asked) -> Found:
        search, here, hypotheses, tracked = (
            asked.search.result(),
            asked.T_path_sensor,
            self._hypotheses,
            self._tracked,
        )
        answer = self._recognizer.answer(search)
        if search.views and (search.views[0].floored or self._floor is None):
            level = search.views[0].T_level_sensor
            self._floor = np.append(here[:3, :3] @ level[2, :3], level[2, 3] + SENSOR_HEIGHT)
        if not search.fits:
            return Found(answer, None, False)
        T_map_path = tracked.T_map_path if tracked else None

        def favoured(pose: Array) -> bool:
            return any(clue.admits(pose, here) for clue in asked.clues)

        hypotheses.weigh(search.fits, here, asked.novelty, search.offered, favoured)
        verdict = judge(search.fits, self._recognizer.settings.verification, self._foreseen(search, here))
        confirmed = hypotheses.confirmed(search.fits[0], not verdict.reason)
        if tracked and T_map_path is not None:
            tracked.T_map_path = T_map_path  # it is the tracker's to refine
            if confirmed is tracked or not confirmed:
                lost = (
                    any(own.evidence > tracked.evidence for own in hypotheses.all)
                    and tracked in hypotheses.all
                )
                if tracked not in hypotheses.all:
                    hypotheses.settle(tracked)
                return Found(answer, None, lost)
        if confirmed and confirmed.fit:
            self._clues.clear()
            self.adopt(confirmed)
        return Found(answer, confirmed, False)

    def _foreseen(self, search: Search, T_path_sensor: Array) -> bool:
        """Return whether a search, which knows nothing of the lost pose, ends where that leads by now."""
        if self._former is None or not search.offers:
            return False
        best = search.fits[0]
        there = same_pose(self._former @ T_path_sensor, best.pose, best.sample.elsewhere)
        return there and search.offers[0].leads_to(best.pose)
