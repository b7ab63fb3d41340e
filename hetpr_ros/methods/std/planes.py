"""Planes fitted in voxels, and how well two clouds' planes lie on each other.

A plane is a row of centroid and normal. A point's fourth value is the number of points that it stands for.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ...geometry.eigen import eigenvalues, normal
from ...geometry.transforms import rigid
from ...geometry.voxels import slot_of, voxel_key
from ...support.kernels import Array, kernel

POINTS_TO_FIT = 10
PLANARITY = 0.01
MATCH_GAP = 0.2
MATCH_DISTANCE = 0.5
NEAREST = 3
ICP_REACH = 3.0
ICP_STEPS = 10


class Voxels(NamedTuple):
    keys: Array
    table: Array  # the keys again, open-addressed
    rows: Array  # the voxel in each slot of the table
    of_point: Array
    counts: Array
    planes: Array
    planar: Array


@kernel
def normal_gap(planes: Array, i: int, others: Array, j: int) -> float:
    """Return the distance between two unit normals, whichever way each points."""
    cosine = planes[i, 3] * others[j, 3] + planes[i, 4] * others[j, 4] + planes[i, 5] * others[j, 5]
    return np.sqrt(max(2 - 2 * abs(cosine), 0.0))


@kernel
def fit_planes(points: Array, size: float) -> Voxels:
    bits = int(np.log2(len(points) + 1)) + 2
    table, rows = np.zeros(1 << bits, np.int64), np.empty(1 << bits, np.int32)
    keys, of_point = np.empty(len(points), np.int64), np.empty(len(points), np.int32)
    sums, count, last_key, row = np.empty((len(points), 10)), 0, 0, 0
    for i in range(len(points)):
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        key, w = voxel_key(x, y, z, size), np.float64(points[i, 3])
        if key != last_key:
            slot = slot_of(table, key, bits)
            if table[slot] == 0:
                table[slot], rows[slot], keys[count] = key, count, key
                for column in range(10):
                    sums[count, column] = 0
                count += 1
            last_key, row = key, rows[slot]
        of_point[i] = row
        for column, value in enumerate((x, y, z, x * x, y * y, z * z, x * y, x * z, y * z, 1.0)):
            sums[row, column] += w * value
    planes, planar, counts = np.empty((count, 6), np.float32), np.empty(count, np.bool_), np.empty(count)
    for row in range(count):
        plane, planar[row], counts[row] = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), False, sums[row, 9]
        if counts[row] > POINTS_TO_FIT:
            for column in range(9):
                sums[row, column] /= counts[row]
            x, y, z, xx, yy, zz, xy, xz, yz, _ = sums[row]
            covariance = (xx - x * x, yy - y * y, zz - z * z, xy - x * y, xz - x * z, yz - y * z)
            _, middle, smallest = eigenvalues(*covariance)
            # One or two heavy points have no thickness either, but no normal.
            planar[row] = smallest < PLANARITY and middle > 1e-6
            nx, ny, nz = normal(*covariance, smallest)
            plane = (x, y, z, nx, ny, nz)
        for column in range(6):
            planes[row, column] = plane[column]
    return Voxels(keys[:count], table, rows, of_point, counts, planes, planar)


def moved(pose: Array, planes: Array) -> Array:
    """Return planes in another frame."""
    turned = (planes.reshape(-1, 3) @ pose[:3, :3].T.astype(np.float32)).reshape(-1, 6)
    turned[:, :3] += pose[:3, 3].astype(np.float32)
    return turned


@kernel
def _coincide(planes: Array, i: int, others: Array, j: int) -> bool:
    offset = 0.0
    for axis in range(3):
        offset += others[j, 3 + axis] * (planes[i, axis] - others[j, axis])
    return abs(offset) < MATCH_DISTANCE and normal_gap(planes, i, others, j) < MATCH_GAP


def plane_overlap(planes: Array, others: Array) -> float:
    """Return the share of planes that coincide with one of their nearest others, which are sorted by x."""
    return _matched(planes, others, np.searchsorted(others[:, 0], planes[:, 0])) / max(len(planes), 1)


@kernel
def _matched(planes: Array, others: Array, starts: Array) -> int:
    squares, nearest, matched = np.empty(NEAREST, np.float32), np.empty(NEAREST, np.int64), 0
    for i in range(len(planes)):
        for k in range(NEAREST):
            squares[k], nearest[k] = np.inf, -1
        x, y, z, worst = planes[i, 0], planes[i, 1], planes[i, 2], squares[0]
        for first, end, step in ((starts[i], len(others), 1), (starts[i] - 1, -1, -1)):
            for j in range(first, end, step):
                square = (others[j, 0] - x) ** 2
                if square >= worst:
                    break
                square += (others[j, 1] - y) ** 2 + (others[j, 2] - z) ** 2
                if square < worst:
                    k = NEAREST - 1
                    while k and squares[k - 1] > square:
                        squares[k], nearest[k] = squares[k - 1], nearest[k - 1]
                        k -= 1
                    squares[k], nearest[k] = square, j
                    worst = squares[NEAREST - 1]
        for j in nearest:
            if j >= 0 and _coincide(planes, i, others, j):
                matched += 1
                break
    return matched


@kernel
def _coinciding(planes: Array, others: Array) -> Array:
    return np.array([_coincide(planes, i, others, i) for i in range(len(planes))])


def plane_icp(planes: Array, others: Array, pose: Array) -> Array:
    """Return the pose that puts each plane's centroid on the plane it is paired with at the start."""
    start = moved(pose, planes)
    distances, nearest = KDTree(others[:, :3]).query(start[:, :3])
    paired = (distances < ICP_REACH) & _coinciding(start, others[nearest])
    centroids, targets = planes[paired, :3], others[nearest[paired]].astype(np.float64)
    for _ in range(ICP_STEPS if paired.sum() >= 6 else 0):
        at, normals = centroids @ pose[:3, :3].T + pose[:3, 3], targets[:, 3:]
        residuals = np.sum((targets[:, :3] - at) * normals, axis=1)
        # The cut-off leaves alone what the planes do not constrain, such as a slide along a street.
        step = np.linalg.lstsq(np.hstack([np.cross(at, normals), normals]), residuals, rcond=1e-3)[0]
        pose = rigid(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:]) @ pose
        if np.abs(step).max() < 1e-4:
            break
    return pose
