"""LoGG3D-Net (Vidanapathirana et al., 2022): a learned descriptor, compared by its cosine."""

import hashlib
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import HetprError
from ...scene.levelling import View
from ...settings import LEARNED, Settings
from ...support.kernels import Array
from ..base import Candidate, Index, MapLike, Method, smallest
from ..scan_context import turn_between
from .network.inputs import prepare
from .network.model import DIMENSIONS, HOW_TO_TRAIN, load_network

log = logging.getLogger(__name__)


class Descriptor(NamedTuple):
    vector: Array
    view: View


class Logg3d(Method):
    """The network gives a place and no pose, so the yaw comes from the two clouds' Scan Contexts."""

    name = LEARNED
    slack = 7.5

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._weights = b""
        if settings.weights:
            path = Path(settings.weights).expanduser()
            if not path.is_file():
                raise HetprError(f"there is no weights file {path}; check the name, or {HOW_TO_TRAIN}")
            self._take(path.read_bytes(), str(path))

    def equip(self, carried: Index) -> dict[str, Array]:
        own = carried["weights"][0].tobytes() if "weights" in carried else b""
        if not self._weights:
            if not own:
                raise HetprError(
                    f"{self.name} needs weights; give --weights FILE, or use a map built with them; "
                    f"{HOW_TO_TRAIN}"
                )
            self._take(own, "the map's weights")
        elif own and own != self._weights:
            log.warning("the map was built with other weights; its descriptors are not used with these")
        return {"weights": np.frombuffer(self._weights, np.uint8)}

    def recipe(self) -> list[Any]:
        return [1, hashlib.sha256(self._weights).hexdigest()]

    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        clouds = (prepare(view.points, self._network.inputs) for view, _ in lidar_map.views(self.settings))
        yield "vectors", np.array([self._network.describe_place(points) for points in clouds])

    def load(self, lidar_map: MapLike, index: Index) -> None:
        self._map, self._vectors = lidar_map, index["vectors"][0].reshape(-1, DIMENSIONS)

    def describe(self, view: View) -> Descriptor:
        return Descriptor(self._network.describe(prepare(view.points, self._network.inputs)), view)

    def search(self, descriptor: Descriptor, count: int, allowed: Array | None = None) -> list[Candidate]:
        if not descriptor.vector.any():
            return []
        network, limit = self._network, self.settings.logg3d.max_distance
        distances = 1 - (self._vectors @ descriptor.vector).reshape(-1, network.outputs.headings).max(axis=1)
        if network.whitening:
            distances *= network.whitening.scale
        if allowed is not None:
            distances[~allowed] = np.inf
        places = smallest(distances, count)
        return [
            Candidate(place, 1 - distance, distance < limit, partial(self._pose, descriptor.view, place))
            for place, distance in zip(places.tolist(), distances[places].tolist(), strict=True)
        ]

    def _take(self, weights: bytes, label: str) -> None:
        self._weights, self._network = weights, load_network(weights, label, self.settings.logg3d.device)

    def _pose(self, query: View, place: int) -> Array:
        view, T_map_level = self._map.view(place, self.settings)
        return T_map_level @ turn_between(query, view, self._map.scale)
