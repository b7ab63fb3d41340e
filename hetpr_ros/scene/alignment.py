"""Point-to-plane registration against surfels, which also says what the scene leaves free.

A change of pose is a position and then a rotation about the sensor, both along the axes of the surfels.
"""

import numpy as np

from ..support.kernels import Array, kernel, leaf_kernel
from .surfels import THICKNESS, Surfels, nearest, shape

NOISE = 0.04  # m, of a point against a thin disc
NOISE_PER_METRE = 0.002  # of its range
LEAST_RADIUS = 2.0  # voxels within which a point is matched, once the pose is close
SHRINK = 0.65  # of the radius and the robust scale, from one step to the next
LEAST_SCALE = 0.1  # m; a residual this large has a quarter of the weight
MOST_STEPS = 14
SETTLED = 0.002  # m that a step moves a typical point
REMATCH = 0.15  # voxels that it may move before the nearest discs are looked up again
LEVER = 10.0  # m from the sensor, of that typical point
EXPECTED_POINTS = 2.0  # as many are taken to have the expected noise, so that a few residuals prove little
DAMPING = 200.0  # information that holds each step back where next to no surface pulls, per square metre
FACING = 0.35  # share of a motion that must lead through a disc for that to count; less is the normals' noise


@kernel
def align(surfels: Surfels, points: Array, start: Array, slack: float, prior: Array) -> tuple[Array, Array]:
    """Register points from a pose that leaves them up to `slack` metres off, and has the information `prior`.

    Return the pose, and for each point the derivative of its residual, its weight and the residual.
    """
    voxel, blocks, _, starts, centres, shapes = surfels
    pose, rows, moved = start.copy(), np.zeros((len(points), 8)), np.zeros(6)
    discs, since, matched = np.empty(len(points), np.int64), np.inf, 0
    for number in range(MOST_STEPS):
        off = slack * SHRINK**number
        radius, scale = max(off, LEAST_RADIUS * voxel), max(off / 2, LEAST_SCALE)
        stride = 2 if off > radius * 0.99 and len(points) > 300 else 1
        system, rematch = np.zeros((6, 7)), since > REMATCH * voxel or stride != matched
        since, matched = 0.0 if rematch else since, stride
        for i in range(0, len(points), stride):
            x, y, z = turned(pose, points[i, 0], points[i, 1], points[i, 2])
            at = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
            rows[i, 6] = 0
            if rematch:
                discs[i] = nearest(voxel, blocks, starts, centres, at, radius)
            disc = discs[i]
            if disc < 0:
                continue
            if not shapes[disc, THICKNESS]:
                shape(surfels, disc)
            a, b, c = np.float64(shapes[disc, 0]), np.float64(shapes[disc, 1]), np.float64(shapes[disc, 2])
            gap = (
                a * (at[0] - centres[disc, 0])
                + b * (at[1] - centres[disc, 1])
                + c * (at[2] - centres[disc, 2])
            )
            variance = NOISE**2 + shapes[disc, THICKNESS] ** 2 + NOISE_PER_METRE**2 * (x * x + y * y + z * z)
            weight = 1 / (variance * (1 + gap * gap / (scale * scale + variance)) ** 2)
            row = (a, b, c, y * c - z * b, z * a - x * c, x * b - y * a, -gap)
            for r in range(6):
                rows[i, r] = row[r]
                for column in range(7):
                    system[r, column] += weight * row[r] * row[column]
            rows[i, 6], rows[i, 7] = weight, gap
        for r in range(6):
            system[r, r] += DAMPING * (LEVER**2 if r > 2 else 1.0)
            for column in range(6):
                system[r, column] += prior[r, column]
                system[r, 6] -= prior[r, column] * moved[column]
        step = _solve(system)
        pose, size = changed(pose, step), 0.0
        for r in range(6):
            moved[r] += step[r]
            size += (step[r] * (LEVER if r > 2 else 1.0)) ** 2
        since += np.sqrt(size)
        if scale == LEAST_SCALE and size < SETTLED**2:
            break
    return pose, rows


@leaf_kernel
def turned(pose: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@kernel
def changed(pose: Array, change: Array) -> Array:
    """Return a pose after a change."""
    angle = max(np.sqrt(change[3] ** 2 + change[4] ** 2 + change[5] ** 2), 1e-12)
    a, b, c, sin, cos = change[3] / angle, change[4] / angle, change[5] / angle, np.sin(angle), np.cos(angle)
    result = pose.copy()
    for axis in range(3):
        x, y, z = pose[0, axis], pose[1, axis], pose[2, axis]
        along = (a * x + b * y + c * z) * (1 - cos)
        result[0, axis] = x * cos + (b * z - c * y) * sin + a * along
        result[1, axis] = y * cos + (c * x - a * z) * sin + b * along
        result[2, axis] = z * cos + (a * y - b * x) * sin + c * along
        result[axis, 3] += change[axis]
    return result


@kernel
def _solve(system: Array) -> Array:
    """Solve a positive definite system whose last column is the right side. LAPACK takes long to link."""
    for pivot in range(6):
        for row in range(6):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(7):
                system[row, column] -= factor * system[pivot, column]
    solution = np.empty(6)
    for row in range(6):
        solution[row] = system[row, 6] / system[row, row]
    return solution


def constraints(rows: Array, lever: float, calibrated: bool = False) -> tuple[Array, Array]:
    """Return six independent changes as columns, each moving a point at `lever` by about a metre, and the
    information that the surfaces give on each. The freest comes first.

    If `calibrated`, that rests on the residuals as they are rather than on the noise that was expected.
    """
    units = np.repeat([1, 1 / lever], 3)
    slopes, weights = rows[:, :6] * units, rows[:, 6]
    axes = np.linalg.eigh(slopes.T * weights @ slopes)[1]
    squares = (slopes @ axes) ** 2
    reach = np.maximum(np.einsum("ij,ij->i", slopes[:, 3:], slopes[:, 3:]), 1)
    facing = squares > FACING**2 * (
        np.sum(axes[:3] ** 2, axis=0) + np.outer(reach, np.sum(axes[3:] ** 2, axis=0)) / 4
    )
    information = weights @ (squares * facing)
    if calibrated:
        spread = (weights**2 * rows[:, 7] ** 2) @ (squares * facing) + EXPECTED_POINTS / NOISE**2
        information *= (information + EXPECTED_POINTS / NOISE**2) / spread
    order = np.argsort(information)
    return (axes * units[:, None])[:, order], information[order]
