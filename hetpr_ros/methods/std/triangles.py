"""Triangles of key points: making them, finding like ones, and agreeing on a pose.

A triangle is a uint16 row of its sides a <= b <= c in millimetres, then the key points at its vertices:
between a and b, a and c, and b and c.
"""

from typing import NamedTuple

import numpy as np

from ...geometry.neighbours import nearest_neighbours
from ...support.kernels import Array, kernel
from .presets import Preset

SHORTEST_SIDE = 2000
# a side's bucket is its length over QUANTUM, rounded down
QUANTUM = 200
BUCKETS = 256
PROBE_RADIUS = 1.5
HYPOTHESES = 50
SUPPORT_RADIUS = 3.0


class Stored(NamedTuple):
    """The triangles of all places."""

    table: Array  # in bucket order
    directory: Array  # where each pair of a and b buckets starts in the table
    places: Array  # of each triangle
    key_points: Array
    first_points: Array  # where each place's key points start


def triangles_of(key_points: Array, preset: Preset) -> Array:
    """Return the distinct triangles that join each key point with two of its neighbours, in bucket order."""
    if len(key_points) < 3:
        return np.empty((0, 6), np.uint16)
    neighbours = np.sort(nearest_neighbours(key_points, min(preset.neighbours, len(key_points))))
    triangles = _join(key_points, neighbours, 1000 * preset.longest_side)
    sides = triangles[:, :3].astype(np.int64)
    exact = sides % QUANTUM @ [QUANTUM**2, QUANTUM, 1]
    return triangles[np.unique(bucket_of(triangles) * QUANTUM**3 + exact, return_index=True)[1]]


def bucket_of(triangles: Array) -> Array:
    a, b, c = (triangles[:, side].astype(np.int64) // QUANTUM for side in range(3))
    return (a * BUCKETS + b) * BUCKETS + c


@kernel
def _millimetres(points: Array, i: int, j: int) -> int:
    x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
    return int(1000 * np.sqrt(x * x + y * y + z * z))


@kernel
def _join(points: Array, neighbours: Array, longest: float) -> Array:
    triangles, count = np.empty((neighbours.size * neighbours.shape[1] // 2, 6), np.uint16), 0
    for i in range(len(points)):
        for n, j in enumerate(neighbours[i]):
            for k in neighbours[i, :n]:
                # Each side, with the vertex opposite it.
                a, b = (_millimetres(points, j, k), i), (_millimetres(points, i, k), np.int64(j))
                c = (_millimetres(points, i, j), np.int64(k))
                a, b = (b, a) if b < a else (a, b)
                b, c = (c, b) if c < b else (b, c)
                a, b = (b, a) if b < a else (a, b)
                if a[0] >= SHORTEST_SIDE and c[0] <= longest:
                    for column, value in enumerate((a[0], b[0], c[0], c[1], b[1], a[1])):
                        triangles[count, column] = value
                    count += 1
    return triangles[:count]


@kernel
def find_matches(triangles: Array, key_points: Array, stored: Stored, preset: Preset) -> Array:
    """Return a row of query triangle and stored triangle for each pair with like sides and strengths."""
    table, directory, places, stored_points, first_points = stored
    found = [(0, 0) for _ in range(0)]
    for i in range(len(triangles)):
        a, b, c = np.float32(triangles[i, 0]), np.float32(triangles[i, 1]), np.float32(triangles[i, 2])
        limit = np.float32(preset.side_tolerance**2) * (a * a + b * b + c * c)
        for u in range(int(a) // QUANTUM - 1, int(a) // QUANTUM + 2):
            for v in range(int(b) // QUANTUM - 1, int(b) // QUANTUM + 2):
                left = PROBE_RADIUS**2 - (a / QUANTUM - u - 0.5) ** 2 - (b / QUANTUM - v - 0.5) ** 2
                if left <= 0:
                    continue
                low = int(np.floor(c / QUANTUM - 0.5 - np.sqrt(left)) + 1) * QUANTUM
                high = int(np.ceil(c / QUANTUM - 0.5 + np.sqrt(left))) * QUANTUM
                end = directory[u * BUCKETS + v + 1]
                for j in range(_first_from(table, directory[u * BUCKETS + v], end, low), end):
                    if table[j, 2] >= high:
                        break
                    if (table[j, 0] - a) ** 2 + (table[j, 1] - b) ** 2 + (table[j, 2] - c) ** 2 >= limit:
                        continue
                    difference = total = 0.0
                    for vertex in range(3, 6):
                        ours = key_points[triangles[i, vertex], 3]
                        theirs = stored_points[first_points[places[j]] + table[j, vertex], 3]
                        difference, total = difference + (ours - theirs) ** 2, total + (ours + theirs) ** 2
                    if 4 * difference < preset.strength_tolerance**2 * total:
                        found.append((i, np.int64(j)))
    return np.array(found).reshape(-1, 2) if found else np.empty((0, 2), np.int64)


@kernel
def _first_from(table: Array, low: int, high: int, side: int) -> int:
    """Return the first row whose longest side is in the bucket that starts at `side`, or a later one."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[middle, 2] < side else (low, middle)
    return low


@kernel
def _cross(a: tuple, b: tuple) -> tuple:
    """Return the direction of a cross product, or zeros."""
    x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    length = max(np.sqrt(x * x + y * y + z * z), 1e-12)
    return x / length, y / length, z / length


@kernel
def _plane_frame(vertices: Array) -> tuple:
    """Return a triangle's centroid, two axes in its plane and its normal."""
    (ax, ay, az), (bx, by, bz), (cx, cy, cz) = vertices
    along = (cx - bx, cy - by, cz - bz)
    normal = _cross(along, (ax - bx, ay - by, az - bz))
    across = _cross(normal, along)
    return (
        ((ax + bx + cx) / 3, (ay + by + cy) / 3, (az + bz + cz) / 3),
        _cross(across, normal),
        across,
        normal,
    )


@kernel
def align(source: Array, target: Array, pose: Array) -> None:
    """Set the top three rows of `pose` to the rigid transform that best lays one triangle on another.

    Three points are planar, so the least-squares rotation lays plane on plane and then turns within it.
    """
    from_centre, from_x, from_y, from_z = _plane_frame(source)
    to_centre, to_x, to_y, to_z = _plane_frame(target)
    cos = sin = 0.0
    for vertex in range(3):
        x = y = u = v = 0.0
        for k in range(3):
            p, q = source[vertex, k] - from_centre[k], target[vertex, k] - to_centre[k]
            x, y, u, v = x + p * from_x[k], y + p * from_y[k], u + q * to_x[k], v + q * to_y[k]
        cos, sin = cos + x * u + y * v, sin + x * v - y * u
    length = max(np.hypot(cos, sin), 1e-12)
    for row in range(3):
        first, second = (
            (cos * to_x[row] + sin * to_y[row]) / length,
            (cos * to_y[row] - sin * to_x[row]) / length,
        )
        pose[row, 3] = to_centre[row]
        for k in range(3):
            pose[row, k] = first * from_x[k] + second * from_y[k] + to_z[row] * from_z[k]
            pose[row, 3] -= pose[row, k] * from_centre[k]


def consensus(sources: Array, targets: Array) -> tuple[int, Array]:
    """Return the most matches that one match's transform lays on their partners, and that transform."""
    pose = np.eye(4)
    return _best_match(sources, targets, pose), pose


@kernel
def _best_match(sources: Array, targets: Array, pose: Array) -> int:
    stride, most, best = len(sources) // HYPOTHESES + 1, 0, 0
    for tried in range(0, len(sources) // stride * stride, stride):
        align(sources[tried], targets[tried], pose)
        support = 0
        for i in range(len(sources)):
            for vertex in range(3):
                x, y, z, square = sources[i, vertex, 0], sources[i, vertex, 1], sources[i, vertex, 2], 0.0
                for k in range(3):
                    square += (
                        pose[k, 0] * x + pose[k, 1] * y + pose[k, 2] * z + pose[k, 3] - targets[i, vertex, k]
                    ) ** 2
                if square >= SUPPORT_RADIUS**2:
                    break
                support += vertex == 2
        if support > most and pose[0, 0] ** 2 + pose[1, 0] ** 2 + pose[2, 0] ** 2 > 0.99:  # not collinear
            most, best = support, tried
    if most:
        align(sources[best], targets[best], pose)
    return most
