import numpy as np
import pytest
from helpers import turned
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hetpr_ros import HetprError, Trajectory
from hetpr_ros.geometry.neighbours import nearest_neighbours, surface_normals
from hetpr_ros.geometry.transforms import (
    bearing,
    change_between,
    inverse,
    nearest_rigid,
    planar,
    separation,
    transform,
    upright,
)
from hetpr_ros.geometry.voxels import downsample
from hetpr_ros.scene.alignment import changed
from hetpr_ros.scene.visibility import visible

seeds = st.integers(0, 2**32 - 1)
angles = st.tuples(*[st.floats(-180, 180)] * 3)


def cloud(seed, count, spread=10.0):
    return np.random.default_rng(seed).normal(0, spread, (count, 4)).astype(np.float32)


def wall(x):
    y, z = np.mgrid[-3:3:0.05, -1:2:0.05].reshape(2, -1)
    return np.column_stack([np.full(len(y), x), y, z, np.ones(len(y))]).astype(np.float32)


@given(seeds, angles)
def test_a_transform_and_its_inverse_cancel(seed, degrees):
    points, pose = cloud(seed, 50), turned("xyz", degrees, [3, -40, 7])
    np.testing.assert_allclose(transform(inverse(pose), transform(pose, points)), points, atol=1e-4)


@given(angles, st.tuples(*[st.floats(-1.7, 1.7)] * 6))
def test_a_change_is_found_again_between_the_poses(degrees, change):
    pose = turned("xyz", degrees, [3, -40, 7])
    np.testing.assert_allclose(change_between(pose, changed(pose, np.array(change))), change, atol=1e-6)


@given(angles)
def test_upright_is_a_rotation_that_takes_up_to_z(degrees):
    up = turned("xyz", degrees)[:3, 2]
    np.testing.assert_allclose(upright(up) @ up, [0, 0, 1], atol=1e-9)
    assert np.linalg.det(upright(up)) == pytest.approx(1)


@given(st.floats(0.001, 2 * np.pi - 0.001), st.floats(0.01, 500))
def test_bearing_is_the_arctangent(angle, length):
    x, y = np.float32(length * np.cos(angle)), np.float32(length * np.sin(angle))
    assert bearing(x, y) == pytest.approx(angle, abs=3e-5)


@given(seeds, st.integers(0, 3000), st.sampled_from([0.25, 1.0, 4.0]))
def test_downsampling_gives_the_centroids_within_range(seed, count, size):
    points = cloud(seed, count)
    voxels = {}
    for point in points[np.linalg.norm(points[:, :3].astype(float), axis=1) <= 20]:
        voxels.setdefault(tuple(np.floor(point[:3] / size)), []).append(point)
    expected = np.reshape([np.mean(members, axis=0) for members in voxels.values()], (-1, 4))
    np.testing.assert_allclose(downsample(points, size, 20), expected, atol=1e-4)


def test_downsampling_outgrows_its_table_and_drops_garbage():
    grid = np.mgrid[:60, :60, :60, :1].reshape(4, -1).T.astype(np.float32) + 0.5
    garbage = np.float32([[1e30, 0, 0, 0], [np.nan, 0, 0, 0]])
    np.testing.assert_array_equal(downsample(np.concatenate([grid, garbage, grid]), 1.0), grid)


@given(seeds, st.integers(10, 800), st.booleans())
def test_neighbours_are_exact(seed, count, repeated):
    points = np.round(cloud(seed, count, 2)) if repeated else cloud(seed, count)
    found = np.linalg.norm(points[nearest_neighbours(points, 10), :3] - points[:, None, :3], axis=2)
    np.testing.assert_allclose(np.sort(found), KDTree(points[:, :3]).query(points[:, :3], 10)[0], atol=1e-4)


@given(angles)
def test_a_plane_has_its_normal(degrees):
    pose = turned("xyz", degrees)
    normals, flatness = surface_normals(transform(pose, wall(5)[::7]))
    assert np.median(np.abs(normals @ pose[:3, 0])) > 0.999
    assert np.median(flatness) > 0.9


def test_a_near_wall_hides_a_far_one():
    assert set(visible(np.concatenate([wall(5), wall(20)]))[:, 0]) == {5}


@given(st.floats(0, 1), st.floats(-3, 3))
def test_poses_are_interpolated_at_utm_size_and_nanosecond_stamps(share, yaw):
    start, east = 1_700_000_000 * 10**9, 4_000_000.0
    path = Trajectory.from_matrices([start, start + 10**9], [planar(0, east), planar(yaw, east + 2)])
    distance, angle = separation(path.at(start + round(share * 1e9)), planar(share * yaw, east + 2 * share))
    assert distance < 1e-6
    assert angle < 1e-4


def test_a_dropout_is_not_covered():
    path = Trajectory.from_matrices(np.array([0, 1, 20]) * 10**9, [planar(0, x) for x in (0, 10, 200)])
    assert [path.covers(int(s * 1e9)) for s in (-1, 0.5, 10, 20.1, 21)] == [False, True, False, True, False]


def test_a_pose_without_an_orientation_is_refused():
    with pytest.raises(HetprError, match="unit quaternion"):
        Trajectory([0], [[0] * 7])


@given(seeds, angles)
def test_a_worn_rotation_becomes_the_nearest_true_one(seed, degrees):
    pose = turned("xyz", degrees, [3, -40, 7])
    worn = pose.copy()
    worn[:3, :3] += np.random.default_rng(seed).normal(0, 1e-3, (3, 3))
    [mended] = nearest_rigid(worn[None])
    assert np.allclose(mended @ inverse(mended), np.eye(4))
    assert np.allclose(mended, pose, atol=5e-3)
