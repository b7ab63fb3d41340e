"""Range images: how far space was clear in each direction of one scan, as evidence of what was not there."""

import numpy as np
import zstandard

from ..geometry.transforms import bearing, rigid
from ..support.kernels import Array, kernel

COLUMNS = 360
ROWS = 360  # from straight up to straight down; finer than the columns, since rays graze the ground
NEAREST = 0.4  # m, which code 1 stands for. Code 0 means that nothing is known
RATIO = 1.02  # between the ranges of one code and the next
RANGES = np.append(0, NEAREST * RATIO ** np.arange(255)).astype(np.float32)
WIDEST_GAP = (10, 4)  # rows and columns between two returns, across which space is taken to be clear
TOLERANCE = 0.3  # m by which a ray must pass a point to show that it was not there
TOLERANCE_PER_METRE = 0.01
FURTHEST = 50.0  # m; beyond it, rays are too far apart to tell
_NONE = np.float32(1e9)


def range_image(points: Array, turn: Array) -> Array:
    """Return the nearest return around each pixel. `turn` takes the points into their sensor's frame."""
    image, (pixels, ranges) = (
        np.zeros((ROWS, COLUMNS), np.uint8),
        _pixels(points, rigid(turn).astype(np.float32)),
    )
    if len(points):
        first, end = int(pixels.min()) // COLUMNS, int(pixels.max()) // COLUMNS + 1
        nearest = _nearest_returns(pixels, ranges, first * COLUMNS, (end - first) * COLUMNS)
        _bridge(nearest, WIDEST_GAP[0], end - first, COLUMNS, 1, COLUMNS)
        _bridge(nearest, WIDEST_GAP[1], COLUMNS, 1, COLUMNS, end - first)
        _code(nearest.reshape(-1, COLUMNS), image[first:end])
    return image


def pack_image(image: Array) -> Array:
    return np.frombuffer(zstandard.compress(np.diff(image.ravel(), prepend=np.uint8(0)).data, 1), "u1")


def unpack_image(packed: Array) -> Array:
    steps = np.frombuffer(zstandard.decompress(packed.data), "u1")
    return np.cumsum(steps, dtype=np.uint8).reshape(ROWS, COLUMNS)


def vote(image: Array, T_sensor_points: Array, points: Array, votes: Array) -> None:
    """Count, in the two columns of `votes`, each point that the scan saw through, and each that it saw."""
    _vote(image.reshape(-1), *_pixels(points, T_sensor_points.astype(np.float32)), votes)


def verdicts(image: Array, T_sensor_points: Array, points: Array) -> Array:
    """Return how many of some points the scan saw through, and how many it saw."""
    votes = np.zeros((len(points), 2), np.int16)
    vote(image, T_sensor_points, points, votes)
    return np.array([np.count_nonzero(votes[:, 0]), np.count_nonzero(votes[:, 1])])


@kernel
def _pixels(points: Array, m: Array) -> tuple[Array, Array]:
    """Return each point's pixel and range, once it is moved by `m`."""
    pixels, ranges = np.empty(len(points), np.uint32), np.empty(len(points), np.float32)
    flat, per_row, per_column = points.reshape(-1), np.float32(ROWS / np.pi), np.float32(COLUMNS / 2 / np.pi)
    (xa, xb, xc, xd), (ya, yb, yc, yd), (za, zb, zc, zd) = m[0], m[1], m[2]
    for i in range(len(points)):
        a, b, c = flat[4 * i], flat[4 * i + 1], flat[4 * i + 2]
        x, y, z = xa * a + xb * b + xc * c + xd, ya * a + yb * b + yc * c + yd, za * a + zb * b + zc * c + zd
        row = np.int32(min(bearing(z, np.sqrt(x * x + y * y)) * per_row, np.float32(ROWS - 1)))
        column = np.int32(min(bearing(x, y) * per_column, np.float32(COLUMNS - 1)))
        pixels[i] = min(np.uint32(row * COLUMNS + column), np.uint32(ROWS * COLUMNS - 1))
        ranges[i] = np.sqrt(x * x + y * y + z * z)
    return pixels, ranges


@kernel
def _nearest_returns(pixels: Array, ranges: Array, first: int, count: int) -> Array:
    image = np.full(count, _NONE)
    for i in range(len(pixels)):
        pixel = np.uint32(pixels[i] - first)
        image[pixel] = min(image[pixel], ranges[i])
    return image


@kernel
def _bridge(image: Array, widest: int, length: int, step: int, next_line: int, lines: int) -> None:
    """Fill the short gaps along each line of an image with the nearer of the returns at their ends."""
    for line in range(lines):
        start, last = line * next_line, -widest - 1
        for i in range(length):
            here = image[np.uint32(start + i * step)]
            if here < _NONE:
                if i - last <= widest:
                    nearer = min(here, image[np.uint32(start + last * step)])
                    for between in range(last + 1, i):
                        image[np.uint32(start + between * step)] = nearer
                last = i


@kernel
def _code(ranges: Array, codes: Array) -> None:
    """Fill in the code of the least range around each pixel, or 0 if one of them is not known."""
    least = np.empty(COLUMNS + 2, np.float32)
    for row in range(1, len(ranges) - 1):
        for column in range(COLUMNS):
            a, b, c = ranges[row - 1, column], ranges[row, column], ranges[row + 1, column]
            least[column + 1] = min(a, b, c) if max(a, b, c) < _NONE else np.float32(0)
        least[0], least[COLUMNS + 1] = least[COLUMNS], least[1]
        for column in range(COLUMNS):
            clear = min(least[column], least[column + 1], least[column + 2])
            if clear >= NEAREST:
                codes[row, column] = min(1 + int(np.log(clear / np.float32(NEAREST)) / np.log(RATIO)), 255)


@kernel
def _vote(image: Array, pixels: Array, ranges: Array, votes: Array) -> None:
    for i in range(len(pixels)):
        metres = ranges[i]
        gap = RANGES[image[pixels[i]]] - metres
        allowed = np.float32(TOLERANCE) + np.float32(TOLERANCE_PER_METRE) * metres
        counts = (metres < np.float32(FURTHEST)) & (metres > np.float32(NEAREST))
        votes[i, 0] += counts & (gap > allowed)
        votes[i, 1] += counts & (gap <= allowed) & (gap > -allowed - np.float32(RATIO - 1) * metres)
