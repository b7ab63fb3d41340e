"""Which way is up in each patch, so that the pose graph keeps a map level."""

import numpy as np

from ..geometry.neighbours import surface_normals
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import rigid, upright
from ..geometry.voxels import thin
from ..maps.map import Map
from ..support.kernels import Array
from ..support.threads import in_order
from .pose_graph import FIXED, Edge

WALL_POINTS = 6000  # of a patch, whose normals are looked at
WALL_REACH = 60.0  # m
FLAT = 0.8  # how plane-like a wall's points are, from 0 to 1
LEANS = np.sin(np.radians([12, 6, 3, 2]))  # a surface that leans more is no wall; each round is stricter
NORMAL_NOISE = np.radians(4)  # of one wall's point, widened since its neighbours err alike
WALL_NOISE = np.radians(0.25)  # by which walls are out of plumb
ODOMETRY_NOISE = np.radians(0.1)  # of the tilt that an IMU gives, over a patch
DISAGREEING = 3.0  # standard deviations, as the median of all patches, by which the walls refute the odometry


def level_edges(lidar_map: Map, odometry: Trajectory | None) -> list[Edge]:
    """Return edges that keep each patch level: by its walls, or by odometry that they bear out."""
    level, layout = rigid(upright(lidar_map.up).T), lidar_map.layout
    tilts, roots = map(
        np.array,
        zip(*in_order(lambda patch: _walls(lidar_map, patch, level), range(len(layout.spans))), strict=True),
    )
    if odometry:
        frames, felt = layout.frames, np.zeros((len(tilts), 3))
        ups = frames.poses[:, :3, :3] @ (lidar_map.up @ odometry.at(frames.stamps_ns)[:, :3, :3])[:, :, None]
        np.add.at(felt, layout.patch_at(frames.along), ups[:, :, 0] @ level[:3, :3])
        felt = felt[:, :2] / np.linalg.norm(felt, axis=1, keepdims=True)
        differences = tilts - felt - np.median(tilts - felt, axis=0)
        if np.median(np.linalg.norm(roots @ differences[:, :, None], axis=(1, 2))) < DISAGREEING:
            tilts, roots = felt, np.broadcast_to(np.eye(2) / ODOMETRY_NOISE, roots.shape)
    edges = []
    for patch, (tilt, root) in enumerate(zip(tilts, roots, strict=True)):
        own = level @ rigid(upright(np.append(tilt, np.sqrt(max(1 - tilt @ tilt, 0)))).T)
        whole = np.zeros((6, 6))
        whole[3:5, 3:5] = root @ [[0, 1], [-1, 0]]  # a turn about y tilts up towards x
        edges.append(Edge((FIXED, patch), (level, own), whole, doubtful=True))
    return edges


def _walls(lidar_map: Map, patch: int, level: Array) -> tuple[Array, Array]:
    """Return the x and y of the direction that a patch's walls contain, and the root of its information."""
    turn = level.T @ rigid(lidar_map.layout.patch_poses[patch, :3, :3])
    points = thin(lidar_map.patch_points.read({patch: turn}, WALL_REACH), lidar_map.voxel, WALL_POINTS)[0]
    normals, flatness = surface_normals(points)
    normals, tilt = normals[flatness > FLAT], np.zeros(2)
    for lean in LEANS:
        walls = normals[np.abs(normals @ [*tilt, 1]) < lean]
        information = walls[:, :2].T @ walls[:, :2] + 1e-3 * np.eye(2)
        tilt = np.linalg.solve(information + np.eye(2), tilt - walls[:, :2].T @ walls[:, 2])
    covariance = np.linalg.inv(information) * NORMAL_NOISE**2 + WALL_NOISE**2 * np.eye(2)
    return tilt, np.linalg.inv(np.linalg.cholesky(covariance))
