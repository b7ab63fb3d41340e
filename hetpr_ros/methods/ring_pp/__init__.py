"""RING++ (Xu et al., 2023): place, yaw and translation from the Radon transform of point features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from ...geometry.transforms import planar
from ...scene.levelling import View
from ...support.kernels import Array
from ..base import Candidate, Index, MapLike, Method, smallest
from .descriptor import ANGLES, CELL, CHANNELS, MIRRORED, SIDE, feature_cells, image_of, ting_of

HARMONICS = 12  # of TING along its angles, by which places are shortlisted
BATCH = 16
DISTANCE_UNIT = 0.15 * np.sqrt(SIDE)


@dataclass(frozen=True)
class Descriptor:
    cells: Array
    ting: Array


class RingPlusPlus(Method):
    """Scores a shortlist exactly. The shortlist comes from the same score's low harmonics."""

    name = "ring_pp"
    slack = 2.0

    def recipe(self) -> list[Any]:
        return [1, self.settings.ring_pp.min_z, self.settings.ring_pp.max_z]

    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        frames, keys = (
            [],
            np.empty((HARMONICS, len(lidar_map.positions), CHANNELS * len(MIRRORED)), np.complex64),
        )
        for place, (view, T_map_level) in enumerate(lidar_map.views(self.settings)):
            descriptor = self.describe(view)
            frames.append(T_map_level)
            keys[:, place] = _key(descriptor.ting)
            yield "cells", descriptor.cells
            yield "tings", descriptor.ting.astype(np.float16)
        yield "frames", np.array(frames)
        for harmonic in keys:
            yield "keys", harmonic.view(np.float32)

    def load(self, lidar_map: MapLike, index: Index) -> None:
        self._cells, self._tings, self._frames = index["cells"], index["tings"], index["frames"][0]
        self._keys = [harmonic.view(np.complex64) for harmonic in index["keys"]]

    def describe(self, view: View) -> Descriptor:
        cells = feature_cells(view.points, self.settings.ring_pp.min_z, self.settings.ring_pp.max_z)
        return Descriptor(cells, ting_of(cells))

    def search(self, descriptor: Descriptor, count: int, allowed: Array | None = None) -> list[Candidate]:
        if not len(descriptor.cells):
            return []
        own = self.settings.ring_pp
        spectra = [keys @ key for keys, key in zip(self._keys, _key(descriptor.ting).conj(), strict=True)]
        rough = fft.irfft(np.transpose(spectra), ANGLES).max(axis=1)
        if allowed is not None:
            rough[~allowed] = -np.inf
        places = smallest(-rough, own.shortlist or len(rough))
        if not len(places):
            return []
        scores = np.concatenate(
            [self._scores(descriptor.ting, places[i : i + BATCH]) for i in range(0, len(places), BATCH)]
        )
        distances = 1 - scores.max(axis=1) / DISTANCE_UNIT
        return [
            Candidate(
                int(places[i]),
                float(1 - distances[i]),
                bool(distances[i] < own.max_distance),
                partial(self._pose, descriptor.cells, places[i], scores[i].argmax()),
            )
            for i in smallest(distances, count)
        ]

    def _scores(self, ting: Array, places: Array) -> Array:
        """Return the correlation with some places at every yaw."""
        stored = np.array([self._tings[place] for place in places], np.float32)
        spectra = fft.rfft(stored, axis=1) * fft.rfft(ting, axis=0).conj()
        # Half a turn holds half of each sum over angles.
        return (
            np.abs(fft.irfft(spectra, ANGLES, axis=1)).sum(axis=2) @ MIRRORED * (2 / (CHANNELS * SIDE * SIDE))
        )

    def _pose(self, cells: Array, place: int, shift: int) -> Array:
        """Settle TING's half-turn ambiguity, and find the translation, by correlating the two views."""
        yaw = np.pi * shift / ANGLES
        turned = _turned(image_of(cells), yaw)
        queries = fft.rfft2(np.array([_standardised(turned), _standardised(turned[:, ::-1, ::-1])]))
        stored = fft.rfft2(_standardised(image_of(self._cells[place])))
        correlation = np.abs(fft.irfft2(stored * queries.conj())).sum(axis=1)
        flipped, *peak = np.unravel_index(correlation.argmax(), correlation.shape)
        x, y = ((np.array(peak) + SIDE // 2) % SIDE - SIDE // 2) * CELL
        return self._frames[place] @ planar(yaw - np.pi * flipped, x, y)


def _key(ting: Array) -> Array:
    """Return the low harmonics of each column of TING, signed so that the column's mean is positive.

    The score takes each column's correlation without its sign. The means dominate that sign, so fixing
    theirs leaves a sum that is linear, and one product gives it for all places.
    """
    spectrum = fft.rfft(ting, axis=0)[:HARMONICS]
    return (spectrum * np.sign(spectrum[0].real) * np.sqrt(MIRRORED)).reshape(HARMONICS, -1)


def _turned(image: Array, yaw: float) -> Array:
    """Return a view turned about its centre, by nearest-neighbour sampling."""
    centre = (SIDE - 1) / 2
    x, y = np.mgrid[:SIDE, :SIDE] - centre
    rows = np.rint(np.cos(yaw) * x + np.sin(yaw) * y + centre).astype(int)
    columns = np.rint(np.cos(yaw) * y - np.sin(yaw) * x + centre).astype(int)
    inside = (rows >= 0) & (rows < SIDE) & (columns >= 0) & (columns < SIDE)
    return image[:, rows % SIDE, columns % SIDE] * inside


def _standardised(image: Array) -> Array:
    return (image - image.mean()) / np.sqrt(image.var() + np.float32(1e-5))
