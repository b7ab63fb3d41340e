"""A localiser's estimates as CSV rows, and scored against true poses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..errors import HetprError
from ..geometry.trajectory import Trajectory, to_rows
from ..geometry.transforms import change_between
from ..localization.estimate import Estimate
from ..maps.map import Map
from ..support.kernels import Array
from .answers import POSE_COLUMNS
from .protocol import spread
from .truth import are_right, errors_of

AXES = {"x": 0, "y": 1, "z": 2, "yaw": 5}  # in a covariance
COLUMNS = ("stamp_ns", "status", *POSE_COLUMNS, *(f"sigma_{axis}" for axis in AXES), "reason")


class Fix(NamedTuple):
    """What is kept of an estimate."""

    stamp_ns: int
    status: str
    pose: Array | None
    sigmas: Array | None  # of AXES, in metres and radians
    reason: str

    @classmethod
    def of(cls, estimate: Estimate) -> "Fix":
        covariance = estimate.covariance
        sigmas = None if covariance is None else np.sqrt(np.diag(covariance)[list(AXES.values())])
        return cls(estimate.stamp_ns, estimate.status, estimate.pose, sigmas, estimate.reason)

    def row(self) -> list[object]:
        values = [""] * (len(POSE_COLUMNS) + len(AXES))
        if self.pose is not None and self.sigmas is not None:
            values = [f"{value:.6f}" for value in (*to_rows(self.pose), *self.sigmas)]
        return [self.stamp_ns, self.status, *values, self.reason]


class TrackScore:
    """The fixes of one drive, beside its true poses. Scans that the truth does not cover are left out."""

    def __init__(self, lidar_map: Map, fixes: Sequence[Fix], truth: Trajectory, radius: float) -> None:
        if not (fixes := [fix for fix in fixes if truth.covers(fix.stamp_ns)]):
            raise HetprError(f"the poses of {truth.name} do not cover the scans' times; give some that do")
        self.map, self.true_poses = lidar_map, truth.at([fix.stamp_ns for fix in fixes])
        positions = self.true_poses[:, :3, 3]
        self.along = np.append(0, np.cumsum(np.linalg.norm(np.diff(positions, axis=0), axis=1)))
        self.on_map = scipy.spatial.KDTree(lidar_map.route).query(positions)[0] <= radius
        self.localised = np.array([fix.pose is not None for fix in fixes])
        poses = np.array([np.full((4, 4), np.nan) if fix.pose is None else fix.pose for fix in fixes])
        self.sigmas = np.array([np.full(4, np.nan) if fix.sigmas is None else fix.sigmas for fix in fixes])
        self.errors = errors_of(poses, self.true_poses)
        self.right = are_right(self.errors)
        self.offsets = np.abs(
            [change_between(*pair)[list(AXES.values())] for pair in zip(poses, self.true_poses, strict=True)]
        )

    def figures(self) -> dict[str, Any]:
        good, first = self.right, int(self.right.argmax())
        covered = (self.offsets <= 3 * self.sigmas)[self.localised]
        return {
            "scans": len(good),
            "on_map": int(self.on_map.sum()),
            "held": float(good[self.on_map].mean()) if self.on_map.any() else None,
            "wrong": int((self.localised & ~good).sum()),
            "first_fix_m": float(self.along[first]) if good.any() else None,
            "position_error_m": spread(self.errors[good, 0]),
            "rotation_error_deg": spread(self.errors[good, 1]),
            "within_3_sigma": dict(zip(AXES, covered.mean(axis=0).tolist(), strict=True))
            if len(covered)
            else None,
        }
