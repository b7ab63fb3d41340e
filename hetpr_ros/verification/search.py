"""One search: a method's candidates for a submap, and the fits of those and their rivals."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from ..errors import HetprError
from ..geometry.region import Region
from ..geometry.transforms import UP, separation
from ..maps.indexes import open_index
from ..maps.map import Map
from ..methods import create_method
from ..methods.base import Candidate, Method
from ..methods.bev_search import BevSearch
from ..scans.aggregation import Submap
from ..scene.levelling import Surfaces, View
from ..settings import Settings
from ..support.kernels import Array
from .local_maps import LocalMaps
from .measure import Fit, Start
from .rivals import contenders
from .sample import Sample

REGION_SLACK = 12.0  # m outside a region at which a place may still be the one that matches
RIVAL_SHARE = 0.55  # of the best score of the exhaustive search, below which a pose is not registered
SIFTED = 100  # poses, of which a prior may admit few, and
ADMITTED = 10  # the most of those that are registered
UNLIKELY = 1.4  # times the merit by which a way up must trail the best to be handicapped
HANDICAP = 0.85  # log odds; enough that an upside-down twin does not rival the upright pose
OPPOSITE = -0.9  # cosine between two ways up
OFFER_METRES = 1.5  # beyond a method's slack, within which its candidate stands for a fit
OFFER_DEGREES = 15.0


@dataclass(frozen=True)
class Offer:
    """A candidate for one of a query's views."""

    candidate: Candidate
    view: View
    slack: float

    @property
    def pose(self) -> Array:
        return self.candidate.T_map_level @ self.view.T_level_sensor

    def leads_to(self, pose: Array) -> bool:
        metres, degrees = separation(self.pose, pose)
        return metres < 1.5 * self.slack + OFFER_METRES and degrees < OFFER_DEGREES


@dataclass
class Search:
    stamp_ns: int
    considered: int  # how many of the offers may be the answer; 0 if any fit may
    views: list[View] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)  # best first
    sample: Sample | None = None
    fits: list[Fit] = field(default_factory=list)  # best first
    seconds: dict[str, float] = field(default_factory=dict)  # by stage

    def offered(self, fit: Fit) -> bool:
        """Return whether the chosen method proposed a fit, rather than the search for rivals."""
        return not self.considered or any(
            offer.leads_to(fit.pose) for offer in self.offers[: self.considered]
        )


class Searcher:
    """Most methods offer one pose a place, and so no rival. `bev_search` supplies those, for every method."""

    def __init__(self, lidar_map: Map, settings: Settings) -> None:
        self.map, self.settings, self.maps = lidar_map, settings, LocalMaps(lidar_map)
        self.method = self._exhaustive = self._loaded(create_method(settings))
        if settings.verify and not isinstance(self.method, BevSearch):
            self._exhaustive = self._loaded(BevSearch(settings))

    def search(self, submap: Submap, allowed: Array | None, region: Region | None, ranked: int) -> Search:
        """Search the places that `allowed` marks, and keep the fits that lie in `region`."""
        count, own = self.settings.verification.candidates, self.method is not self._exhaustive
        search = Search(submap.stamp_ns, count * own)
        with timed(search.seconds, "level"):
            search.views = self._views(submap, self.settings.levelled)
        if allowed is not None and not allowed.any():
            return search
        views = search.views[: 1 if self.method.any_attitude else None]
        wanted = max(ranked, count if own or not self.settings.verify else 2 * count)
        offers = self._offers(self.method, views, wanted, allowed, search.seconds)
        search.offers = sorted(
            (offer for own_offers in offers for offer in own_offers), key=lambda o: -o.candidate.score
        )
        if self.settings.verify and search.offers:
            with timed(search.seconds, "verify"):
                if not self.settings.levelled:
                    search.views = self._views(submap, True)
                if own or not self.settings.levelled:
                    offers = self._offers(self._exhaustive, search.views, 2 * count, allowed, {})
                search.sample = self.sample_of(submap, search.views)
                if search.sample:
                    starts = [_starts(own_offers, search.views[0]) for own_offers in offers]
                    search.fits = contenders(self.maps, search.sample, starts, region)
        return search

    def sample_of(self, submap: Submap, views: list[View]) -> Sample | None:
        """Return the rays to judge. If a likely way up shows no floor, they come with their skyline."""
        likely = [view for view in views if not _unlikely(view, views[0])]
        return Sample.of(submap, min(likely, key=lambda view: view.floored)) if likely else None

    def starts_among(self, views: list[View], allowed: Array, admits: Callable[[Array], bool]) -> list[Start]:
        """Return where to register a query if its pose is one that is admitted, whatever fits better else."""
        return [
            start
            for offers in self._offers(self._exhaustive, views, SIFTED, allowed, {})
            for start in _starts([offer for offer in offers if admits(offer.pose)], views[0])[:ADMITTED]
        ]

    def places_in(self, region: Region) -> Array:
        """Return which places a query in a region may match. Beside the path, those are the nearest ones."""
        if (nearest := region.distances(self.map.positions).min()) > self.settings.max_range:
            raise HetprError("the rough position is nowhere near the map; give it in the map's coordinates")
        return region.contains(self.map.positions, max(nearest, 0) + REGION_SLACK)

    def _loaded(self, method: Method) -> Method:
        method.load(self.map, open_index(self.map, method))
        return method

    def _views(self, submap: Submap, levelled: bool) -> list[View]:
        if not len(submap.points):
            return []
        if not levelled:
            return [View.of(submap.points, None)]
        gravity_up = None if submap.T_odom_sensor is None else UP @ submap.T_odom_sensor[:3, :3]
        return [View.of(submap.points, level) for level in Surfaces(submap.points).levels(gravity_up)]

    def _offers(
        self, method: Method, views: list[View], count: int, allowed: Array | None, seconds: dict[str, float]
    ) -> list[list[Offer]]:
        offers: list[list[Offer]] = []
        for view in views:
            settled = offers and offers[0] and offers[0][0].candidate.confident and method is self._exhaustive
            if settled and _unlikely(view, views[0]):
                break
            with timed(seconds, "describe"):
                descriptor = method.describe(view)
            with timed(seconds, "search"):
                offers.append(
                    [Offer(found, view, method.slack) for found in method.search(descriptor, count, allowed)]
                )
        return offers


def _unlikely(view: View, likeliest: View) -> bool:
    return likeliest.merit > UNLIKELY * view.merit


def _handicap(view: View, likeliest: View) -> float:
    """Return the log odds against a way up. Upside down, a plain hall fits as well, so merit must decide."""
    if view.T_level_sensor[2, :3] @ likeliest.T_level_sensor[2, :3] > OPPOSITE:
        return HANDICAP * _unlikely(view, likeliest)
    return HANDICAP * float(np.log(likeliest.merit / view.merit) / np.log(UNLIKELY))


def _starts(offers: list[Offer], likeliest: View) -> list[Start]:
    """Return the offers for one view that are worth registering."""
    if not offers:
        return []
    unlikely, handicap = _unlikely(offers[0].view, likeliest), _handicap(offers[0].view, likeliest)
    least = min(RIVAL_SHARE * offers[0].candidate.score, np.nextafter(offers[0].candidate.score, -1))
    worthy = [
        offer
        for offer in offers[: len(offers) // 3 + 1 if unlikely else None]
        if offer.candidate.score > least or offer.candidate.foremost
    ]
    worthy.sort(key=lambda offer: not offer.candidate.foremost)
    return [Start(offer.pose, offer.candidate.centre or 0, handicap) for offer in worthy]


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = seconds.get(stage, 0.0) + time.perf_counter() - start
