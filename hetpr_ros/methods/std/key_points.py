"""Key points: the fullest spots where what borders a plane is projected onto it."""

import numpy as np

from ...geometry.voxels import KEY_STEPS, slot_of
from ...support.kernels import Array, kernel
from .planes import POINTS_TO_FIT, Voxels, normal_gap
from .presets import Preset

FACES = np.concatenate([KEY_STEPS, -KEY_STEPS])
BLOCK = (np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T * KEY_STEPS).sum(axis=1)
SAME_PROJECTION = 0.5
PROJECTION_REACH = 5.0
POINTS_TO_PROJECT = 6
MOST_PROJECTIONS = 40  # more normals than fit on a half sphere at SAME_PROJECTION apart
TILE = 5
LEAST_STRENGTH = 10
SUPPRESSION_RADIUS = 2.0


def key_points(points: Array, voxels: Voxels, preset: Preset) -> Array:
    """Return rows of x, y, z and strength, strongest first."""
    corners = _corners(points, voxels, np.argsort(voxels.keys), preset.voxel, preset.pixel, preset.merge_gap)
    corners = corners[np.argsort(corners[:, 0], kind="stable")]
    kept = corners[~_outshone(corners)]
    return kept[np.argsort(-kept[:, 3], kind="stable")[: preset.key_points]]


@kernel
def _row(table: Array, rows: Array, bits: int, key: int) -> int:
    slot = slot_of(table, key, bits)
    return rows[slot] if table[slot] else -1


@kernel
def _linked(voxels: Voxels, bits: int, merge_gap: float) -> Array:
    """Return which voxels grow into a plane with a neighbour."""
    keys, table, rows, _, _, planes, planar = voxels
    linked = np.zeros(len(keys), np.bool_)
    for voxel in range(len(keys)):
        if not planar[voxel]:
            continue
        for step in KEY_STEPS:
            other = _row(table, rows, bits, keys[voxel] + step)
            if other >= 0 and planar[other] and normal_gap(planes, voxel, planes, other) < merge_gap:
                linked[voxel] = linked[other] = True
    return linked


@kernel
def _rough_points(points: Array, voxels: Voxels) -> tuple[Array, Array]:
    """Return the points of non-planar voxels, sorted by voxel, and where each voxel's start."""
    of_point, planar = voxels.of_point, voxels.planar
    starts, ends = np.zeros(len(planar) + 1, np.int64), np.empty(len(planar), np.int64)
    for voxel in of_point:
        starts[voxel + 1] += not planar[voxel]
    for voxel in range(len(planar)):
        ends[voxel] = starts[voxel]
        starts[voxel + 1] += starts[voxel]
    rough = np.empty((starts[-1], 4), np.float32)
    for i, voxel in enumerate(of_point):
        if not planar[voxel]:
            for column in range(4):
                rough[ends[voxel], column] = points[i, column]
            ends[voxel] += 1
    return rough, starts


@kernel
def _corners(
    points: Array, voxels: Voxels, order: Array, size: float, pixel: float, merge_gap: float
) -> Array:
    keys, table, rows, _, counts, planes, planar = voxels
    bits = round(np.log2(len(table)))
    linked, (rough, starts) = _linked(voxels, bits, merge_gap), _rough_points(points, voxels)
    used, uses = np.empty((len(keys), MOST_PROJECTIONS), np.int64), np.zeros(len(keys), np.int64)
    side = (int(3 * np.sqrt(3) * size / pixel) // TILE + 1) * TILE
    flat, image = np.empty((len(rough), 3), np.float32), np.zeros((side, side, 3), np.float32)
    corners = [(0.0, 0.0, 0.0, 0.0) for _ in range(0)]
    for seed in order:
        if planar[seed] or counts[seed] <= POINTS_TO_FIT:
            continue
        for face in FACES:
            base = _row(table, rows, bits, keys[seed] + face)
            if base < 0 or not linked[base]:
                continue
            frame, count, weight = _frame(planes, base), np.int64(0), 0.0
            for step in BLOCK:
                voxel = _row(table, rows, bits, keys[seed] + step)
                fresh = voxel >= 0 and not planar[voxel] and uses[voxel] < MOST_PROJECTIONS
                for use in range(uses[voxel] if fresh else 0):
                    fresh &= normal_gap(planes, base, planes, used[voxel, use]) >= SAME_PROJECTION
                if fresh:
                    used[voxel, uses[voxel]] = base
                    uses[voxel] += 1
                    count = _project(rough, starts[voxel], starts[voxel + 1], frame, flat, count)
            for i in range(count):
                weight += flat[i, 2]
            if weight >= POINTS_TO_PROJECT:
                _add_peaks(flat[:count], frame, pixel, image, corners)
    return np.array(corners, np.float32).reshape(-1, 4) if corners else np.empty((0, 4), np.float32)


@kernel
def _frame(planes: Array, row: int) -> tuple:
    """Return a plane's centroid, its two axes and its normal."""
    x, y, z = np.float64(planes[row, 3]), np.float64(planes[row, 4]), np.float64(planes[row, 5])
    length = np.sqrt(2 * z * z + (x + y) ** 2)
    a, b, c = (z / length, z / length, -(x + y) / length) if length > 1e-6 else (0.0, 0.0, 1.0)
    centroid = (np.float64(planes[row, 0]), np.float64(planes[row, 1]), np.float64(planes[row, 2]))
    return centroid, (a, b, c), (y * c - z * b, z * a - x * c, x * b - y * a), (x, y, z)


@kernel
def _project(points: Array, first: int, end: int, frame: tuple, flat: Array, count: int) -> int:
    """Append the plane coordinates and weights of points near a plane to `flat`; return its new length."""
    centre, u, v, n = frame
    for i in range(first, end):
        x, y, z = points[i, 0] - centre[0], points[i, 1] - centre[1], points[i, 2] - centre[2]
        if abs(x * n[0] + y * n[1] + z * n[2]) <= PROJECTION_REACH:
            flat[count, 0], flat[count, 1] = x * u[0] + y * u[1] + z * u[2], x * v[0] + y * v[1] + z * v[2]
            flat[count, 2] = points[i, 3]
            count += 1
    return count


@kernel
def _add_peaks(flat: Array, frame: tuple, pixel: float, image: Array, corners: list) -> None:
    """Append each tile's fullest pixel to `corners`. `image` is scratch, and is left as zeros."""
    least_u, least_v, last, rows, columns = flat[0, 0], flat[0, 1], len(image) - 1, 0, 0
    for i in range(len(flat)):
        least_u, least_v = min(least_u, flat[i, 0]), min(least_v, flat[i, 1])
    for i in range(len(flat)):
        row, column = (
            min(int((flat[i, 0] - least_u) / pixel), last),
            min(int((flat[i, 1] - least_v) / pixel), last),
        )
        rows, columns = max(rows, row + 1), max(columns, column + 1)
        image[row, column, 0] += flat[i, 0] * flat[i, 2]
        image[row, column, 1] += flat[i, 1] * flat[i, 2]
        image[row, column, 2] += flat[i, 2]
    centre, u, v, _ = frame
    for top in range(0, rows, TILE):
        for left in range(0, columns, TILE):
            a = b = strength = 0.0
            for row in range(top, top + TILE):
                for column in range(left, left + TILE):
                    if image[row, column, 2] > strength:
                        a, b, strength = image[row, column, 0], image[row, column, 1], image[row, column, 2]
                    image[row, column, 0] = image[row, column, 1] = image[row, column, 2] = 0
            if strength >= LEAST_STRENGTH:
                a, b = a / strength, b / strength
                x, y = centre[0] + a * u[0] + b * v[0], centre[1] + a * u[1] + b * v[1]
                corners.append((x, y, centre[2] + a * u[2] + b * v[2], strength))


@kernel
def _outshone(corners: Array) -> Array:
    """Return which corners, sorted by x, have one as strong or stronger within the radius."""
    outshone = np.zeros(len(corners), np.bool_)
    for i in range(len(corners)):
        for j in range(i + 1, len(corners)):
            square = (corners[j, 0] - corners[i, 0]) ** 2
            if square > SUPPRESSION_RADIUS**2:
                break
            square += (corners[j, 1] - corners[i, 1]) ** 2 + (corners[j, 2] - corners[i, 2]) ** 2
            if square <= SUPPRESSION_RADIUS**2:
                outshone[i] |= corners[i, 3] <= corners[j, 3]
                outshone[j] |= corners[j, 3] <= corners[i, 3]
    return outshone
