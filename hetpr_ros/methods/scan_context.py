"""Scan Context (Kim and Kim, 2018), with the lateral augmentation of Scan Context++."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..geometry.transforms import bearing, planar
from ..scene.levelling import View
from ..settings import ScanContextSettings
from ..support.kernels import Array, kernel
from .base import Candidate, Index, MapLike, Method, smallest

SHIFT_WINDOW = 0.05  # of a full turn, each way from where the sector keys align


class ScanContext(Method):
    """The greatest height in each cell of a polar grid, compared column by column."""

    name = "scan_context"
    slack = 7.5  # it gives a yaw but no translation

    def recipe(self) -> list[Any]:
        own = self.settings.scan_context
        return [1, own.rings, own.sectors, own.radius, own.height_offset, own.lateral_shift]

    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        shift = self.settings.scan_context.lateral_shift
        contexts, frames = [], []
        for view, T_map_level in lidar_map.views(self.settings):
            for y in (0.0, -shift, shift) if shift else (0.0,):
                contexts.append(self.describe(view, y))
                frames.append(T_map_level @ planar(0.0, y=y))
        stack = np.array(contexts)
        yield "frames", np.array(frames)
        yield "ring_keys", np.ascontiguousarray(stack.mean(axis=2).T)
        yield "sector_keys", stack.mean(axis=1)
        yield "columns", _unit_columns(stack)
        yield "seen", stack.any(axis=1).astype(np.float32)

    def load(self, lidar_map: MapLike, index: Index) -> None:
        self._frames, self._ring_keys, self._sector_keys, self._columns, self._seen = (
            index[name][0] for name in ("frames", "ring_keys", "sector_keys", "columns", "seen")
        )
        self._copies = len(self._frames) // len(lidar_map.positions)
        self._key_norms = np.square(self._ring_keys).sum(axis=0)
        sectors = np.arange(self.settings.scan_context.sectors)
        # Row s: the query's column that each of a candidate's columns meets when shifted by s.
        self._meets = (sectors[:, None] + sectors) % len(sectors)
        turn = np.abs(sectors[:, None] - sectors)
        self._outside_window = np.minimum(turn, len(sectors) - turn) > round(SHIFT_WINDOW * len(sectors))

    def describe(self, view: View, y: float = 0.0) -> Array:
        own = self.settings.scan_context
        return _context(view.points, y, own.rings, own.sectors, own.radius, own.height_offset)

    def search(self, descriptor: Array, count: int, allowed: Array | None = None) -> list[Candidate]:
        own = self.settings.scan_context
        if not descriptor.any():
            return []
        gaps = self._key_norms - 2 * descriptor.mean(axis=1) @ self._ring_keys
        if allowed is not None:
            gaps[~allowed.repeat(self._copies)] = np.inf
        if own.exhaustive:
            rows = np.arange(len(gaps))
            distances = self._distances(descriptor, slice(None))
            distances[np.isinf(gaps)] = np.inf
        else:
            rows = smallest(gaps, own.neighbours)
            aligned = (self._sector_keys[rows] @ descriptor.mean(axis=0)[self._meets]).argmax(axis=1)
            distances = self._distances(descriptor, rows)
            distances[self._outside_window[aligned]] = np.inf
        shifts = distances.argmin(axis=1)
        best = distances[np.arange(len(rows)), shifts]
        found: dict[int, Candidate] = {}
        for i in smallest(best, count * self._copies).tolist():
            place, distance = int(rows[i]) // self._copies, float(best[i])
            if place not in found:
                pose = partial(self._pose, rows[i], shifts[i])
                found[place] = Candidate(place, 1 - distance, distance < own.max_distance, pose)
        return list(found.values())[:count]

    def _distances(self, descriptor: Array, rows: Array | slice) -> Array:
        """Return the distance to some stored descriptors at every shift."""
        shifted = _unit_columns(descriptor)[:, self._meets].reshape(descriptor.size, -1)
        cosines = self._columns[rows].reshape(-1, descriptor.size) @ shifted
        shared = self._seen[rows] @ descriptor.any(axis=0).astype(np.float32)[self._meets]
        enough = shared >= self.settings.scan_context.min_shared_sectors
        return 1 - cosines * enough / np.maximum(shared, 1)

    def _pose(self, row: int, shift: int) -> Array:
        return self._frames[row] @ planar(-2 * np.pi * shift / self.settings.scan_context.sectors)


def turn_between(query: View, place: View, scale: float) -> Array:
    """Return the turn that best lays a query on a nearby place's cloud.

    Cosines are summed rather than averaged, so that narrow views do not settle for one shared sector.
    """
    own = ScanContextSettings()
    shape = own.rings, own.sectors, own.radius * scale, own.height_offset
    first, second = (_unit_columns(_context(view.points, 0.0, *shape)) for view in (query, place))
    shift = np.argmax([np.vdot(first, np.roll(second, shift, axis=1)) for shift in range(own.sectors)])
    return planar(-2 * np.pi * shift / own.sectors)


def _unit_columns(contexts: Array) -> Array:
    return contexts / np.maximum(np.sqrt(np.square(contexts).sum(axis=-2, keepdims=True)), np.float32(1e-12))


@kernel
def _context(points: Array, origin_y: float, rings: int, sectors: int, radius: float, offset: float) -> Array:
    cells, flat = np.empty(len(points), np.int32), points.reshape(-1)
    shift = np.float32(origin_y)
    per_metre, per_radian = np.float32(rings / radius), np.float32(sectors / (2 * np.pi))
    for i in range(len(points)):
        x, y = flat[4 * i], flat[4 * i + 1] - shift
        ring = np.int32(min(np.ceil(np.sqrt(x * x + y * y) * per_metre), np.float32(rings + 1)))
        sector = min(max(np.int32(np.ceil(bearing(x, y) * per_radian)), 1), sectors)
        cells[i] = (max(ring, 1) - 1) * sectors + sector - 1
    heights = np.full((rings + 1) * sectors, -np.inf, np.float32)  # the extra ring takes what is out of range
    for i in range(len(points)):
        heights[np.uint32(cells[i])] = max(heights[np.uint32(cells[i])], flat[4 * i + 2])
    context = np.zeros((rings, sectors), np.float32)
    for cell in range(rings * sectors):
        if heights[cell] > -np.inf:
            context[cell // sectors, cell % sectors] = heights[cell] + offset
    return context
