"""How a cloud is prepared for the network. Weights carry these settings, so use matches training."""

from dataclasses import dataclass

import numpy as np

from ....geometry.voxels import strided, thin
from ....scene.levelling import View
from ....support.declarations import Group, setting
from ....support.kernels import Array
from .grids import BITS

GROUND_TRIALS = 250
GROUND_SAMPLE = 2000
GROUND_TOLERANCE = 0.2
GROUND_TILT = np.cos(np.radians(30))  # a steeper plane is a wall, however many points it has


@dataclass(frozen=True)
class InputSettings(Group):
    voxel: float = setting(0.1, "the network's finest voxels, m", 0.01, 10)
    points: int = setting(35_000, "thin a cloud evenly until it has at most this many", 64, 10**7)
    remove_ground: bool = setting(True, "drop the points on the ground plane")
    intensity_limit: float = setting(1000.0, "intensity is clipped to this, and divided by it", 1e-3, 1e9)
    reach: float = setting(0.0, "drop points further than this horizontally, m; 0 keeps them all", 0, 1000)
    clearance: float = setting(
        0.0, "drop points this near the local ground, m; 0 takes it as one plane", 0, 5
    )
    stretch: float = setting(1.0, "multiply heights by this, after thinning", 0.1, 20)


def prepare(points: Array, settings: InputSettings) -> Array:
    """Return the rows of x, y, z and intensity that the network sees. There may be none."""
    if settings.remove_ground and len(points):
        if settings.clearance:
            points = points[View(points, np.eye(4)).heights > settings.clearance]
        else:
            points = points[~_on_ground(points)]
    if settings.reach:
        points = points[np.hypot(points[:, 0], points[:, 1]) < settings.reach]
    extents = np.abs(points[:, :3] * np.float32([1, 1, settings.stretch])).max(axis=1)
    points = points[extents < (2 ** (BITS - 1) - 2) * settings.voxel]
    if len(points) > settings.points:
        points = thin(points, settings.voxel, settings.points)[0]
    points[:, 2] *= settings.stretch
    points[:, 3] = points[:, 3].clip(0, settings.intensity_limit) / settings.intensity_limit
    return points


def _on_ground(points: Array) -> Array:
    """Mark the points on the fullest roughly level plane beneath the sensor, found by seeded RANSAC."""
    sample = strided(points, GROUND_SAMPLE)[:, :3]
    a, b, c = sample[np.random.default_rng(0).integers(len(sample), size=(3, GROUND_TRIALS))]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    offsets = (normals * a).sum(axis=1)
    support = (np.abs(sample @ normals.T - offsets) < GROUND_TOLERANCE).sum(axis=0)
    support *= (np.abs(normals[:, 2]) > GROUND_TILT) & (offsets * normals[:, 2] < 0)
    best = support.argmax()
    return (np.abs(points[:, :3] @ normals[best] - offsets[best]) < GROUND_TOLERANCE) & (support[best] > 0)
