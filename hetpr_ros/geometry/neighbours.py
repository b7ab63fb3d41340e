"""Exact nearest neighbours within one cloud, and the shape of each neighbourhood.

SciPy's and small_gicp's trees answer one point at a time. Asking for all points at once lets each
leaf of the tree share one list of candidates, which is then scanned with vector instructions.
"""

import numpy as np

from ..support.kernels import Array, kernel
from .eigen import eigenvalues, normal

_LEAF = 24


@kernel
def _partition(xyz: Array, order: Array, axis: int, low: int, high: int, middle: int) -> None:
    """Reorder columns low to high so that those before `middle` are no greater on `axis` than the rest."""
    high -= 1
    while low < high:
        pivot, i, j = xyz[axis, (low + high) // 2], low, high
        while i <= j:
            while xyz[axis, i] < pivot:
                i += 1
            while xyz[axis, j] > pivot:
                j -= 1
            if i <= j:
                for a in range(3):
                    xyz[a, i], xyz[a, j] = xyz[a, j], xyz[a, i]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if middle <= j:
            high = j
        elif middle >= i:
            low = i
        else:
            break


@kernel
def _build(xyz: Array) -> tuple[Array, Array, Array]:
    """Sort columns into a balanced k-d tree. Return their order, and each node's span and bounding box."""
    count, leaves = xyz.shape[1], 1
    while leaves * _LEAF < count:
        leaves *= 2
    order = np.arange(count)
    spans, boxes = np.zeros((2 * leaves, 2), np.int64), np.empty((2 * leaves, 6), np.float32)
    spans[1, 1] = count
    for node in range(1, 2 * leaves):
        low, high = spans[node, 0], spans[node, 1]
        axis, widest = 0, -1.0
        for a in range(3):
            least, most = xyz[a, low], xyz[a, low]
            for i in range(low, high):
                least, most = min(least, xyz[a, i]), max(most, xyz[a, i])
            boxes[node, a], boxes[node, a + 3] = least, most
            if most - least > widest:
                axis, widest = a, most - least
        if node < leaves:
            middle = (low + high) // 2
            _partition(xyz, order, np.int64(axis), low, high, middle)
            spans[2 * node, 0], spans[2 * node, 1] = low, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, high
    return order, spans, boxes


@kernel
def _gather(xyz: Array, spans: Array, boxes: Array, leaf: int, reach: float, near: Array, ids: Array) -> int:
    """Copy the points within `reach` of a leaf's box into `near` and `ids`; return how many there are."""
    count, node, limit = 0, 1, np.float32(reach * reach)
    zero = np.float32(0)
    while True:
        gap = zero
        for a in range(3):
            gap += max(boxes[node, a] - boxes[leaf, a + 3], boxes[leaf, a] - boxes[node, a + 3], zero) ** 2
        if gap <= limit and 2 * node < len(spans):
            node *= 2
            continue
        if gap <= limit:
            for i in range(spans[node, 0], spans[node, 1]):
                gap = zero
                for a in range(3):
                    near[a, count] = xyz[a, i]
                    gap += max(xyz[a, i] - boxes[leaf, a + 3], boxes[leaf, a] - xyz[a, i], zero) ** 2
                ids[count] = i
                count += gap <= limit
        while node & 1:
            node >>= 1
        if node == 0:
            return count
        node += 1


@kernel
def _count_within(squares: Array, count: int, limit: np.float32) -> int:
    within = np.int32(0)
    for j in range(count):
        within = np.int32(within + np.int32(squares[j] <= limit))
    return int(within)


@kernel
def _limits_for(
    squares: Array, count: int, k: int, guess: float, most: float
) -> tuple[np.float32, np.float32]:
    """Return the squared distance that takes in k candidates, twice; or those just below and at a tie."""
    low, high, limit = np.float32(0), np.float32(most), np.float32(min(guess, most))
    for attempt in range(40):
        within = _count_within(squares, count, limit)
        if within == k:
            return limit, limit
        low, high = (limit, high) if within < k else (low, limit)
        limit = np.float32(limit * k / max(within, 1))  # on a surface, the count grows with the square
        if attempt > 5 or not low < limit < high:
            limit = np.float32((low + high) / 2)
    return low, high


def nearest_neighbours(points: Array, k: int) -> Array:
    """Return the rows of each point's k nearest points, itself included, unsorted. Needs k points."""
    xyz = np.array(points[:, :3].T, order="C")
    return _nearest(xyz, *_build(xyz), k)


@kernel
def _nearest(xyz: Array, order: Array, spans: Array, boxes: Array, k: int) -> Array:
    near, ids = np.empty((3, len(order) + 1), np.float32), np.empty(len(order) + 1, np.int64)
    squares, chosen = np.empty(len(order), np.float32), np.empty(len(order) + 1, np.int64)
    found = np.empty((len(order), k), np.int32)
    limit = np.float32(1e-6)
    for leaf in range(len(spans) // 2, len(spans)):
        size = max(
            boxes[leaf, 3] - boxes[leaf, 0], boxes[leaf, 4] - boxes[leaf, 1], boxes[leaf, 5] - boxes[leaf, 2]
        )
        reach = max(min(1.25 * np.sqrt(limit), 2.0 * size), 1e-6)
        count = _gather(xyz, spans, boxes, leaf, reach, near, ids)
        for i in range(spans[leaf, 0], spans[leaf, 1]):
            x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
            while True:
                for j in range(count):
                    squares[j] = (near[0, j] - x) ** 2 + (near[1, j] - y) ** 2 + (near[2, j] - z) ** 2
                if _count_within(squares, count, np.float32(reach * reach)) >= k:
                    break
                reach *= 1.4
                count = _gather(xyz, spans, boxes, leaf, reach, near, ids)
            sure, limit = _limits_for(squares, count, k, limit, reach * reach)
            taken = 0
            for j in range(count):
                chosen[taken] = j
                taken += squares[j] <= sure
            for j in range(count if taken < k else 0):
                chosen[taken] = j
                taken += sure < squares[j] <= limit
            for n in range(k):
                found[order[i], n] = order[ids[chosen[n]]]
    return found


@kernel
def neighbourhood_shapes(points: Array, neighbours: Array) -> Array:
    """Return, per point: its neighbours' covariance xx, yy, zz, xy, xz, yz, its eigenvalues in falling
    order, and their span in z."""
    shapes = np.empty((len(points), 10))
    k = neighbours.shape[1]
    for i in range(len(points)):
        sx = sy = sz = xx = yy = zz = xy = xz = yz = low = high = 0.0
        for n in range(k):
            j = neighbours[i, n]
            x = np.float64(points[j, 0] - points[i, 0])
            y = np.float64(points[j, 1] - points[i, 1])
            z = np.float64(points[j, 2] - points[i, 2])
            sx, sy, sz, low, high = sx + x, sy + y, sz + z, min(low, z), max(high, z)
            xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
        xx, yy, zz = (xx - sx * sx / k) / (k - 1), (yy - sy * sy / k) / (k - 1), (zz - sz * sz / k) / (k - 1)
        xy, xz, yz = (xy - sx * sy / k) / (k - 1), (xz - sx * sz / k) / (k - 1), (yz - sy * sz / k) / (k - 1)
        first, second, third = eigenvalues(xx, yy, zz, xy, xz, yz)
        for column, value in enumerate((xx, yy, zz, xy, xz, yz, first, second, third, high - low)):
            shapes[i, column] = value
    return shapes


def surface_normals(points: Array, k: int = 10) -> tuple[Array, Array]:
    """Return each point's unit normal, of either sign, and how plane-like its neighbours are, from 0 to 1."""
    if len(points) < k:
        return np.zeros((len(points), 3)), np.zeros(len(points))
    return _normals(neighbourhood_shapes(points, nearest_neighbours(points, k)))


@kernel
def _normals(shapes: Array) -> tuple[Array, Array]:
    normals, flatness = np.zeros((len(shapes), 3)), np.zeros(len(shapes))
    for i in range(len(shapes)):
        first, second, third = shapes[i, 6], shapes[i, 7], shapes[i, 8]
        xx, yy, zz, xy, xz, yz = shapes[i, :6]
        normals[i, 0], normals[i, 1], normals[i, 2] = normal(xx, yy, zz, xy, xz, yz, third)
        if second > 0:
            flatness[i] = (1 - np.sqrt(third / second)) * min(1.0, 10 * second / first)
    return normals, flatness
