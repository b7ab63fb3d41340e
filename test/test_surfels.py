"""The surfel grid, registration and rays, beside plain answers."""

import numpy as np
import pytest
from helpers import turned
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hetpr_ros.geometry.transforms import inverse, rigid, separation, transform
from hetpr_ros.geometry.voxels import pick
from hetpr_ros.scene import rays
from hetpr_ros.scene.alignment import align, constraints
from hetpr_ros.scene.surfels import nearest, surfels_of

seeds = st.integers(0, 10**6)


def face(axis, at, half=(6, 6), step=0.1):
    grid = np.mgrid[-half[0] : half[0] : step, -half[1] : half[1] : step].reshape(2, -1).T
    return np.column_stack([np.insert(grid, axis, at, axis=1), np.ones(len(grid))]).astype(np.float32)


def placed(points):
    surfels, corner = surfels_of(points, 0.3)
    return surfels, rigid(np.eye(3), -corner)


@given(seeds, st.floats(0.1, 2))
def test_the_nearest_point_is_exact(seed, radius):
    rng = np.random.default_rng(seed)
    surfels, _ = placed(rng.uniform(-5, 5, (800, 4)).astype(np.float32))
    queries = rng.uniform(-3, 16, (60, 3))
    distances, rows = KDTree(surfels.points[:, :3]).query(queries)
    found = [
        nearest(0.3, surfels.blocks, surfels.starts, surfels.points, tuple(at), radius) for at in queries
    ]
    assert found == np.where(distances < radius, rows, -1).tolist()


@given(seeds, st.integers(1, 300))
def test_picking_keeps_real_points_in_range(seed, most):
    points = np.random.default_rng(seed).uniform(1, 9, (500, 4)).astype(np.float32)
    kept = points[pick(points, 0.5, most, 12)]
    assert 0 < len(kept) <= most
    assert len(np.unique(kept[:, :3] // 0.5, axis=0)) == len(kept)
    assert np.linalg.norm(kept[:, :3], axis=1).max() < 12


@given(seeds)
def test_a_room_pins_a_pose_and_a_corridor_leaves_one_way_free(seed):
    rng, corridor = (
        np.random.default_rng(seed),
        [face(1, -2, (9, 2)), face(1, 3, (9, 2)), face(2, -1, (9, 2))],
    )
    truth = turned("xyz", rng.uniform(-2, 2, 3), rng.uniform(-0.4, 0.4, 3))
    for faces, free in ((corridor, 1), ([*corridor, face(0, 5, (2, 2))], 0)):
        points = np.concatenate(faces)
        (surfels, start), seen = placed(points), points[np.abs(points[:, 0]) < 7][::23]
        pose, rows = align(surfels, transform(inverse(truth), seen), start, 1.2, np.zeros((6, 6)))
        axes, information = constraints(rows, 5.0)
        assert np.count_nonzero(information < 100) == free
        assert np.abs((inverse(start) @ pose - truth)[free:3, 3]).max() < 0.02
        assert abs(axes[0, 0]) > 0.99 if free else separation(pose, start @ truth)[1] < 0.3


@pytest.mark.parametrize(
    ("point", "end", "crossing"),
    [
        ((5, 1, 1), rays.HIT, 0),
        ((2, 1, -2), rays.LEVEL, 0),
        ((3, 0, 1), rays.SHORT, 0),
        ((10, 1, 1), rays.UNKNOWN, 0.5),
        ((-4, 0, 3), rays.UNKNOWN, 0),
    ],
)
def test_a_ray_ends_on_before_or_beyond_a_wall(point, end, crossing):
    surfels, pose = placed(np.concatenate([face(0, 5), face(2, -2)]))
    ends, crossings, *_ = rays.trace(
        surfels, np.float32([[*point, 0]]), np.zeros((1, 4), np.float32), pose, True
    )
    assert (ends[0], crossings[0]) == (end, pytest.approx(crossing, abs=0.01))


def test_rays_that_graze_a_ceiling_or_pass_through_leaves_cross_nothing():
    rng, ceiling = np.random.default_rng(0), face(2, 0.9, (30, 5))
    ceiling[:, 2] += rng.normal(0, 0.03, len(ceiling))
    leaves = rng.uniform([5, -2, -2, 1], [7, 2, 0, 1], (1500, 4)).astype(np.float32)
    surfels, pose = placed(np.concatenate([ceiling, leaves]))
    points = np.concatenate([ceiling[::97], leaves[::9] * 2])
    assert np.mean(rays.trace(surfels, points, 0 * points, pose, True)[1] > 0) < 0.02
