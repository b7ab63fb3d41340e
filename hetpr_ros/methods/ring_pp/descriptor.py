"""RING++'s bird's-eye view of point features, and its translation-invariant form, TING."""

from functools import cache

import numpy as np
from scipy import fft

from ...geometry.neighbours import nearest_neighbours, neighbourhood_shapes
from ...support.kernels import Array, kernel

HALF_WIDTH = 70.0
SIDE = 120
CELL = 2 * HALF_WIDTH / SIDE
CHANNELS = 6
NEIGHBOURS = 30
# TING repeats after half a turn and mirrors in frequency, so a quarter of its 120 x 120 entries is kept.
ANGLES = 60
FREQUENCIES = SIDE // 2 + 1
MIRRORED = np.r_[1, np.full(FREQUENCIES - 2, 2), 1].astype(
    np.float32
)  # entries that each kept one stands for
_FOOTPRINT_STEPS = 64  # per cell


def feature_cells(points: Array, min_z: float, max_z: float) -> Array:
    """Return the occupied cells of the bird's-eye view: row, column, then each channel's maximum."""
    x, y, z = points[:, 0], points[:, 1], points[:, 2]
    kept = points[(z > min_z) & (z < max_z) & (np.abs(x) < HALF_WIDTH) & (np.abs(y) < HALF_WIDTH)]
    if len(kept) < NEIGHBOURS:
        return np.empty((0, 2 + CHANNELS), np.float32)
    normalised = (kept - np.float32([0, 0, min_z, 0])) / np.float32(
        [HALF_WIDTH, HALF_WIDTH, max_z - min_z, 1]
    )
    shapes = neighbourhood_shapes(normalised, nearest_neighbours(normalised, NEIGHBOURS))
    image = _pool(normalised, _features(shapes))
    rows, columns = np.nonzero(image.any(axis=2))
    return np.column_stack([rows, columns, image[rows, columns]]).astype(np.float32)


def image_of(cells: Array) -> Array:
    """Return the dense view, channels first."""
    image = np.zeros((CHANNELS, SIDE, SIDE), np.float32)
    image[:, cells[:, 0].astype(int), cells[:, 1].astype(int)] = cells[:, 2:].T
    return image


def ting_of(cells: Array) -> Array:
    """Return the standardised magnitudes of the sinogram's spectrum: angles x channels x frequencies."""
    sinogram = _radon(cells, _footprints()).transpose(0, 2, 1)
    magnitudes = np.abs(fft.rfft(sinogram, norm="ortho"))
    weights = MIRRORED / (ANGLES * SIDE)
    magnitudes -= (magnitudes.sum(axis=0) @ weights)[:, None]
    variances = np.square(magnitudes).sum(axis=0) @ weights
    return magnitudes / np.sqrt(variances + np.float32(1e-5))[:, None]


def _features(shapes: Array) -> Array:
    xx, yy, zz, xy = shapes[:, :4].T
    shares = shapes[:, 6:9] / np.maximum(shapes[:, 6:9].sum(axis=1, keepdims=True), 1e-30)
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    channels = [
        shares[:, 2],
        np.cbrt(shares.prod(axis=1)),
        -np.sum(shares * np.log(np.maximum(shares, 1e-30)), axis=1),
        (middle - spread) / np.maximum(middle + spread, 1e-30),
        shapes[:, 9],
        zz * (NEIGHBOURS - 1) / NEIGHBOURS,
    ]
    return np.column_stack(channels).astype(np.float32)


@kernel
def _pool(normalised: Array, features: Array) -> Array:
    image = np.zeros((SIDE, SIDE, CHANNELS), np.float32)
    for i in range(len(features)):
        row = min(int((normalised[i, 0] + 1) * SIDE / 2), SIDE - 1)
        column = min(int((normalised[i, 1] + 1) * SIDE / 2), SIDE - 1)
        for channel in range(CHANNELS):
            image[row, column, channel] = max(image[row, column, channel], features[i, channel])
    return image


@cache
def _footprints() -> Array:
    """Return, per angle, the line integral of one bilinear cell at offsets from -2 to 2 cells."""
    offsets = np.arange(-2 * _FOOTPRINT_STEPS, 2 * _FOOTPRINT_STEPS + 1) / _FOOTPRINT_STEPS
    table = []
    for angle in np.arange(ANGLES) * np.pi / ANGLES:
        tents = [
            np.maximum(abs(width) + 1e-9 - np.abs(offsets), 0) for width in (np.cos(angle), np.sin(angle))
        ]
        footprint = np.convolve(tents[0], tents[1], "same")
        table.append(footprint * _FOOTPRINT_STEPS / footprint.sum())
    return np.array(table, np.float32)


@kernel
def _radon(cells: Array, footprints: Array) -> Array:
    sinogram = np.zeros((ANGLES, SIDE, CHANNELS), np.float32)
    centre = (SIDE - 1) / 2
    for angle in range(ANGLES):
        cos, sin = np.cos(angle * np.pi / ANGLES), np.sin(angle * np.pi / ANGLES)
        for i in range(len(cells)):
            offset = (cells[i, 0] - centre) * cos + (cells[i, 1] - centre) * sin + centre
            nearest = int(np.floor(offset + 0.5))
            for line in range(max(nearest - 1, 0), min(nearest + 2, SIDE)):
                weight = footprints[angle, int((line - offset + 2) * _FOOTPRINT_STEPS + 0.5)]
                for channel in range(CHANNELS):
                    sinogram[angle, line, channel] += weight * cells[i, 2 + channel]
    return sinogram
