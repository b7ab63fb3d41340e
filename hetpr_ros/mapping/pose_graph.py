"""A pose graph over a map's patches, solved by Gauss-Newton. Its unknowns are the shifts of the patches.

Odometry mostly drifts steadily, as when it always turns a little to the left, so that bias is an unknown too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy

from ..geometry.transforms import rigid
from ..support.kernels import Array

FIXED = -1  # stands for a patch that does not move
MOST_STEPS = 15
SETTLED = 3e-3  # m or rad of the largest change in a step
DAMPING = 1e-6  # information that keeps the graph where it is in whatever direction nothing holds it
BIAS = np.repeat([0.001, np.radians(0.004)], 3)  # its standard deviation: m and rad for each metre driven
DOUBTED = 9.0  # squared standard deviations at which a doubtful edge has half its weight


class Edge(NamedTuple):
    """Says that two poses are one, once each has been shifted with its patch."""

    patches: tuple[int, int]
    poses: tuple[Array, Array]
    root: Array  # 6 x 6 square root of the information: position, then rotation, along the first pose's axes
    doubtful: bool = False  # whether it loses its weight if it does not fit
    metres: float = 0.0  # of odometry that it rests on; the poses are then the sensor's


@dataclass
class PoseGraph:
    pivots: Array  # a position in each patch
    edges: list[Edge] = field(default_factory=list)

    def solve(self, start: Array, further: Sequence[Edge] = ()) -> tuple[Array, float]:
        """Return each patch's shift, and the cost in squared standard deviations, with some further edges."""
        if not (edges := [*self.edges, *further]):
            return start, 0.0
        nodes, poses, roots, doubtful, metres = map(np.array, zip(*edges, strict=True))
        count, shifts = len(start), np.concatenate([start, np.eye(4)[None]])  # the last is the fixed one
        pivots = np.column_stack([np.vstack([self.pivots, np.zeros(3)]), np.ones(count + 1)])
        rows = np.arange(6 * len(edges)).reshape(-1, 1, 6, 1)
        columns = 6 * (nodes % (count + 1))[:, :, None, None] + np.arange(6)
        where = tuple(index.ravel() for index in np.broadcast_arrays(rows, columns))
        bias, by_bias = np.zeros(6), -roots * metres[:, None, None] * BIAS
        damping = scipy.sparse.diags(np.append(np.full(6 * count, DAMPING), np.ones(6)))
        for _ in range(MOST_STEPS):
            centres = (shifts @ pivots[:, :, None])[:, :3, 0]
            residuals, slopes = _linearised(shifts[nodes] @ poses, centres[nodes])
            residuals, slopes = (
                (roots @ residuals[:, :, None])[:, :, 0] + by_bias @ bias,
                roots[:, None] @ slopes,
            )
            squares = np.sum(residuals**2, axis=1)
            weights = np.where(doubtful, 1 + squares / DOUBTED, 1) ** -0.5
            values = (slopes * weights[:, None, None, None]).ravel()
            jacobian = scipy.sparse.csc_matrix((values, where), (6 * len(edges), 6 * count + 6))[:, :-6]
            jacobian = scipy.sparse.hstack([jacobian, scipy.sparse.csc_matrix(by_bias.reshape(-1, 6))])
            pull = jacobian.T @ (residuals * weights[:, None]).ravel() + np.append(np.zeros(6 * count), bias)
            whole = scipy.sparse.linalg.spsolve((jacobian.T @ jacobian + damping).tocsc(), -pull)
            step, bias = whole[:-6].reshape(-1, 6), bias + whole[-6:]
            turns = scipy.spatial.transform.Rotation.from_rotvec(step[:, 3:]).as_matrix()
            moves = centres[:-1] + step[:, :3] - (turns @ centres[:-1, :, None])[:, :, 0]
            shifts[:-1] = rigid(turns, moves) @ shifts[:-1]
            if np.abs(whole).max() < SETTLED:
                break
        return shifts[:-1], float(
            np.where(doubtful, DOUBTED * np.log1p(squares / DOUBTED), squares).sum() + bias @ bias
        )


def root_of(metres: float, radians: float) -> Array:
    """Return the `root` of an edge that is so far off in each direction."""
    return np.diag(1 / np.repeat([metres, radians], 3))


def _linearised(poses: Array, centres: Array) -> tuple[Array, Array]:
    """Return each edge's residual, and its slopes by both patches' moves and turns about their centres."""
    back = poses[:, 0, :3, :3].transpose(0, 2, 1)
    first, second = poses[:, 0, :3, 3], poses[:, 1, :3, 3]
    turns = scipy.spatial.transform.Rotation.from_matrix(back @ poses[:, 1, :3, :3]).as_rotvec()
    residuals = np.column_stack([(back @ (second - first)[:, :, None])[:, :, 0], turns])
    slopes = np.zeros((len(poses), 2, 6, 6))
    slopes[:, :, :3, :3] = slopes[:, :, 3:, 3:] = back[:, None]
    slopes[:, :, :3, 3:] = back[:, None] @ np.cross((second[:, None] - centres)[:, :, None], np.eye(3))
    slopes[:, 0] *= -1
    return residuals, slopes
