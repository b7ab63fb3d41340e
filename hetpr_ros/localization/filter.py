"""A Kalman filter on the pose, and on the two errors of an odometry that add up: its scale and its veer."""

import numpy as np

from ..geometry.transforms import change_between
from ..scene.alignment import changed
from ..support.kernels import Array

# The state's errors: position, then rotation about the map's axes; the scale; and radians of yaw per metre.
SCALE = 6
VEER = 7
BIASES = np.array([0.01, np.radians(0.03)])  # their deviations at first
BIAS_DRIFT = np.array([2e-4, np.radians(5e-4)])  # and what each square root of a metre adds
PER_METRE = np.repeat([0.015, np.radians(0.06)], 3)  # what it adds to the pose, in m and radians
PER_RADIAN = np.repeat([0.02, 0.02], 3)  # and each radian of turning
PER_STEP = np.repeat([0.002, np.radians(0.02)], 3)
ROCKING_STEPS = 10  # over which corrections of tilt are averaged
SURPRISE = 4.0  # deviations; where the surfaces differ by more, the odometry has slipped


class PoseFilter:
    def __init__(self, pose: Array, covariance: Array, up: Array) -> None:
        self.pose, self._up, self._biases = pose, up, np.zeros(2)
        self._covariance = np.diag([*np.zeros(6), *BIASES**2])
        self._covariance[:6, :6] = covariance
        self._tilts = np.eye(3) - np.outer(up, up)
        self._rocking = (
            0.0  # the variance of tilt that a step adds unknown to the odometry, as to that of wheels
        )

    @property
    def covariance(self) -> Array:
        return self._covariance[:6, :6]

    def predict(self, step: Array, doubt: float = 1.0) -> None:
        """Follow a step of the odometry, whose errors are `doubt` times the usual ones."""
        way = self.pose[:3, :3] @ step[:3, 3]
        metres, radians = np.sqrt(way @ way), np.arccos(min((np.trace(step[:3, :3]) - 1) / 2, 1.0))
        slopes = np.eye(8)
        slopes[:3, 3:6] = [[0, way[2], -way[1]], [-way[2], 0, way[0]], [way[1], -way[0], 0]]
        slopes[:3, SCALE], slopes[3:6, VEER] = way, self._up * metres
        self.pose = changed(self.pose @ step, slopes[:6, 6:] @ self._biases)
        noise = doubt**2 * (PER_METRE**2 * metres + (PER_RADIAN * radians) ** 2 + PER_STEP**2)
        self._covariance = slopes @ self._covariance @ slopes.T + np.diag([*noise, *BIAS_DRIFT**2 * metres])
        self._covariance[3:6, 3:6] += self._rocking * self._tilts

    def correct(self, measured: Array, axes: Array, information: Array) -> float:
        """Take in a registered pose, which has so much information along each of some changes.

        Return by how many metres it showed the odometry to have slipped.
        """
        known = information > 0
        rows = np.zeros((known.sum(), 8))
        rows[:, :6] = np.linalg.inv(axes)[known]
        gaps, noise = rows[:, :6] @ change_between(self.pose, measured), 1 / information[known]
        slips = gaps * (
            gaps**2 > SURPRISE**2 * (np.einsum("ij,jk,ik->i", rows, self._covariance, rows) + noise)
        )
        self._covariance[:6, :6] += 100 * (axes[:, known] * slips**2) @ axes[:, known].T
        shared = rows @ self._covariance
        gain = np.linalg.solve(shared @ rows.T + np.diag(noise), shared).T
        change = gain @ gaps
        tilt = change[3:6] @ self._tilts @ change[3:6]
        self._rocking += (tilt - self._rocking) / ROCKING_STEPS
        self.pose, self._biases = changed(self.pose, change[:6]), self._biases + change[6:]
        self._covariance -= gain @ shared
        self._covariance = (self._covariance + self._covariance.T) / 2
        return float(np.linalg.norm(slips))
