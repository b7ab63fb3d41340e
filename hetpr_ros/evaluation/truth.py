"""True poses that are in another frame than the map."""

import logging

import numpy as np
import scipy

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import rigid
from ..support.kernels import Array

log = logging.getLogger(__name__)

WRONG_METRES = 3.0  # a pose further off than either is wrong
WRONG_DEGREES = 10.0
ARM = 10.0  # m along each axis of a pose, at which a point stands for its orientation
LEAST_POSES = 3
TRIED = 50  # poses whose own offset is tried on all the others


def errors_of(poses: Array, truths: Array) -> Array:
    """Return the metres and degrees between the poses of two stacks."""
    cosines = (np.einsum("nij,nij->n", poses[:, :3, :3], truths[:, :3, :3]) - 1) / 2
    metres = np.linalg.norm(poses[:, :3, 3] - truths[:, :3, 3], axis=1)
    return np.column_stack([metres, np.degrees(np.arccos(cosines.clip(-1, 1)))])


def are_right(errors: Array) -> Array:
    return (errors <= [WRONG_METRES, WRONG_DEGREES]).all(axis=1)


def in_map_frame(truth: Trajectory, found: dict[int, Array], align: bool) -> Trajectory:
    """Return the truth, moved onto the poses that were `found` if asked. Otherwise say if that is needed."""
    if len(found) < LEAST_POSES:
        if align:
            raise HetprError(f"only {len(found)} poses were found, too few for --align-truth; leave it out")
        return truth
    poses, truths = np.array(list(found.values())), truth.at(list(found))
    if not align and are_right(errors_of(poses, truths)).mean() > 0.5:
        return truth
    picked = slice(None, None, len(poses) // TRIED + 1)
    offsets = poses[picked] @ np.linalg.inv(truths[picked])
    agreeing = max((are_right(errors_of(poses, offset @ truths)) for offset in offsets), key=np.count_nonzero)
    offset = _best_fit(poses[agreeing], truths[agreeing])
    if align:
        return Trajectory.from_matrices(truth.stamps_ns, offset @ truth.at(truth.stamps_ns), truth.name)
    if are_right(errors_of(poses, offset @ truths)).mean() > 0.8:
        log.warning(
            "the poses agree with %s but for its frame, which is not the map's; add --align-truth", truth.name
        )
    return truth


def _best_fit(poses: Array, truths: Array) -> Array:
    arms = np.column_stack([np.vstack([np.zeros(3), ARM * np.eye(3)]), np.ones(4)]).T
    ours, theirs = ((stack @ arms)[:, :3].transpose(0, 2, 1).reshape(-1, 3) for stack in (poses, truths))
    turn = scipy.spatial.transform.Rotation.align_vectors(
        ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    )[0]
    return rigid(turn.as_matrix(), ours.mean(axis=0) - turn.apply(theirs.mean(axis=0)))
