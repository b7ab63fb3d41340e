"""What a method is given, and what it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..scene.levelling import View
from ..settings import Settings
from ..support.kernels import Array

Index = Mapping[str, Sequence[Array]]


class MapLike(Protocol):
    """A map, as methods see it. `maps.map.Map` documents the members."""

    header: dict[str, Any]
    along: Array
    poses: Array

    @property
    def positions(self) -> Array: ...
    @property
    def up(self) -> Array: ...
    @property
    def scale(self) -> float: ...
    def stamp_of(self, place: int) -> int | None: ...
    def nearest_place(self, position: Array, allowed: Array | None = None) -> int: ...
    def view(self, place: int, settings: Settings) -> tuple[View, Array]: ...
    def views(self, settings: Settings) -> Iterator[tuple[View, Array]]: ...
    def surroundings(self, place: int, T_map_frame: Array, reach: float) -> Array: ...


@dataclass(frozen=True)
class Candidate:
    """A place that a query may be at."""

    place: int
    score: float  # higher is better
    confident: bool  # whether the method's own threshold accepts it
    estimate_pose: Callable[[], Array]
    centre: int | None = None  # the place whose surroundings matched, if not `place`
    foremost: bool = False  # among the best of a part of the map whose scores compare poorly with the rest

    @cached_property
    def T_map_level(self) -> Array:
        """The rough pose of the query's level frame, worked out only for candidates that are looked at."""
        return self.estimate_pose()


class Method(ABC):
    """Describes clouds and owns its index: `build` it once per map, `load` it, then `search` it."""

    name: str
    slack: float  # metres by which the rough pose of a right candidate may be off
    any_attitude = False  # whether it finds a cloud however that is tilted

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def equip(self, carried: Index) -> dict[str, Array]:
        """Take what the settings lack from the arrays that a map carries for this method, or fail.

        Return those that a new map must carry. This comes before any other call.
        """
        return {}

    @abstractmethod
    def recipe(self) -> list[Any]:
        """Return a revision number, raised whenever `build` changes, and the settings that `build` uses."""

    def cloud_recipe(self, lidar_map: MapLike) -> list[Any]:
        """Return the settings that shape the clouds of a map's places."""
        settings = self.settings
        frames = settings.frames()
        more_frames = 0 < lidar_map.header["aggregate"] < frames and [frames, settings.anchor]
        return [settings.voxel, settings.max_range, settings.levelled, more_frames]

    @abstractmethod
    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        """Yield the index as named arrays. Those with one name form a series."""

    @abstractmethod
    def load(self, lidar_map: MapLike, index: Index) -> None:
        """Prepare to search an index."""

    @abstractmethod
    def describe(self, view: View) -> Any:
        """Return a cloud's descriptor."""

    @abstractmethod
    def search(self, descriptor: Any, count: int, allowed: Array | None = None) -> list[Candidate]:
        """Return at most `count` candidates, best first. `allowed` marks the places to consider."""


def smallest(values: Array, count: int) -> Array:
    """Return the indices of the `count` smallest finite values, in rising order."""
    chosen = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    chosen = chosen[np.isfinite(values[chosen])]
    return chosen[np.argsort(values[chosen], kind="stable")]
