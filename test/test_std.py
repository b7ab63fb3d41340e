import numpy as np
import pytest
from helpers import turned, window
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from hetpr_ros import Recognizer, Scan, Settings, Trajectory, build_map
from hetpr_ros.geometry.transforms import planar, separation
from hetpr_ros.methods.std.key_points import _outshone, key_points
from hetpr_ros.methods.std.planes import fit_planes, moved, plane_icp, plane_overlap
from hetpr_ros.methods.std.presets import PRESETS
from hetpr_ros.methods.std.triangles import BUCKETS, Stored, align, bucket_of, find_matches, triangles_of
from hetpr_ros.scans.aggregation import aggregate
from hetpr_ros.simulation.drive import Drive

SPINNING = PRESETS["spinning"]
seeds = st.integers(0, 2**32 - 1)


def random_key_points(seed, count=30):
    return (
        np.random.default_rng(seed).uniform([-20, -20, 0, 10], [20, 20, 3, 30], (count, 4)).astype(np.float32)
    )


def random_planes(seed, count=200):
    rng = np.random.default_rng(seed)
    normals = np.eye(3)[rng.integers(0, 3, count)] * rng.choice([-1, 1], (count, 1))
    planes = np.hstack([rng.uniform(-15, 15, (count, 3)), normals]).astype(np.float32)
    return planes[np.argsort(planes[:, 0])]


def test_a_pole_on_the_ground_is_a_key_point_at_its_foot():
    x, y = np.mgrid[-10:10:0.25, -10:10:0.25].reshape(2, -1)
    ground = np.column_stack([x, y, 0 * x - 1.5, 0 * x + 1])
    pole = [[3.1, 1.1, z, 2] for z in np.arange(-1.25, 2, 0.25)]
    points = np.concatenate([ground, pole]).astype(np.float32)
    voxels = fit_planes(points, SPINNING.voxel)
    assert voxels.planar.sum() == 99
    [found] = key_points(points, voxels, SPINNING)
    np.testing.assert_allclose(found[:3], [3.1, 1.1, -1.5], atol=0.1)
    assert found[3] >= 2 * len(pole)


def test_equally_strong_neighbours_suppress_each_other():
    corners = np.float32([[0, 0, 0, 12], [1, 0, 0, 12], [10, 0, 0, 11], [11, 0, 0, 15]])
    assert (~_outshone(corners)).tolist() == [False, False, False, True]


@given(seeds)
def test_triangles_have_sorted_sides_between_the_right_vertices(seed):
    points = random_key_points(seed)
    triangles = triangles_of(points, SPINNING)
    a, b, c = points[triangles[:, 3:], :3].transpose(1, 0, 2)
    sides = np.linalg.norm([a - b, a - c, b - c], axis=2).T
    np.testing.assert_allclose(triangles[:, :3] / 1000, sides, atol=0.0011)
    assert (np.diff(triangles[:, :3].astype(int)) >= 0).all()
    assert len(np.unique(triangles[:, :3], axis=0)) == len(triangles) > 100


@given(seeds)
def test_matching_finds_what_comparing_every_pair_does(seed):
    theirs = random_key_points(seed)
    ours = theirs + np.random.default_rng(seed).normal(0, [0.05, 0.05, 0.05, 5], theirs.shape).astype(
        np.float32
    )
    query, table = triangles_of(ours, SPINNING), triangles_of(theirs, SPINNING)
    directory = np.searchsorted(bucket_of(table), np.arange(BUCKETS**2 + 1) * BUCKETS)
    stored = Stored(table, directory, np.zeros(len(table), np.int32), theirs, np.array([0, len(theirs)]))

    def norm(values):
        return np.linalg.norm(values, axis=-1)

    sides, others = query[:, None, :3] / 200, table[:, :3] / 200
    w, other_w = ours[query[:, 3:], 3][:, None], theirs[table[:, 3:], 3]
    probed = (norm(sides - np.floor(others) - 0.5) < 1.5) & (
        np.abs(np.floor(sides) - np.floor(others)) <= 1
    ).all(-1)
    alike = (norm(sides - others) < 0.01 * norm(sides)) & (2 * norm(w - other_w) < 0.5 * norm(w + other_w))
    expected = set(map(tuple, np.argwhere(probed & alike).tolist()))
    found = set(map(tuple, find_matches(query, ours, stored, SPINNING).tolist()))
    assert len(found ^ expected) <= 1 < len(expected)  # single precision may differ on a limit


@given(seeds)
def test_aligning_triangles_is_the_least_squares_fit(seed):
    rng = np.random.default_rng(seed)
    source = np.array([[0, 0, 0], [7, 1, 0], [2, 9, 3.0]]) + rng.normal(0, 1, (3, 3))
    target = Rotation.from_rotvec(rng.normal(0, 2, 3)).apply(source) + rng.normal(0, 0.1, (3, 3)) + 20
    rotation = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))[0].as_matrix()
    align(source, target, pose := np.eye(4))
    np.testing.assert_allclose(pose[:3, :3], rotation, atol=1e-8)
    np.testing.assert_allclose(pose[:3, 3], target.mean(0) - rotation @ source.mean(0), atol=1e-7)


@given(seeds)
def test_plane_overlap_looks_at_the_three_nearest(seed):
    planes, others = random_planes(seed), random_planes(seed + 1)
    nearest = others[KDTree(others[:, :3]).query(planes[:, :3], 3)[1]]
    parallel = np.abs((nearest[..., 3:] * planes[:, None, 3:]).sum(-1)) > 0.98
    near = np.abs((nearest[..., 3:] * (planes[:, None, :3] - nearest[..., :3])).sum(-1)) < 0.5
    assert plane_overlap(planes, others) == pytest.approx((parallel & near).any(axis=1).mean())


def test_plane_icp_removes_a_small_error():
    planes, truth = random_planes(0), turned("xyz", [5, -3, 70], [4, 2, 1])
    start = truth @ turned("z", 0.5, [0.15, -0.1, 0.1])
    distance, angle = separation(plane_icp(planes, moved(truth, planes), start), truth)
    assert distance < 0.01
    assert angle < 0.05


def test_each_frame_is_downsampled_before_points_are_counted():
    frame = Scan.from_array([[5.01, 0.01, 0.01]] * 7)
    assert aggregate([frame] * 3, None, Settings(method="std")).points[:, 3].tolist() == [3]


@pytest.mark.parametrize("sensor", ["velodyne", "avia"])
def test_a_revisit_is_found_from_raw_frames_and_twice_the_same(world, sensor, tmp_path):
    mapping, drive = Drive(world, sensor), Drive(world, sensor, 2)
    settings = Settings(method="std", verify=False)
    site = build_map([mapping.scan(i) for i in range(20, 90)], mapping.truth, tmp_path / "map", settings)
    recognizer = Recognizer(site, settings)
    assert recognizer.method._preset == PRESETS["livox" if sensor == "avia" else "spinning"]
    submap = aggregate(window(drive, 62, "std"), drive.odometry, settings)
    first, second = (recognizer.recognize_submap(submap) for _ in range(2))
    assert first.accepted
    assert separation(first.pose, drive.truth.at(first.stamp_ns))[0] < 0.5
    assert (first.score, first.ranking) == (second.score, second.ranking)


@pytest.mark.parametrize("timed", [True, False])
def test_each_frame_counts_once_in_a_voxel_and_is_deskewed_at_its_mean_time(timed):
    forward = Trajectory.from_matrices([0, 10**9], [planar(0, 0), planar(0, 10)])
    scans = []
    for frame in range(3):
        records = np.zeros(8, [(name, "f4") for name in ("x", "y", "z", "time" if timed else "other")])
        seconds = np.repeat([0.01, 0.09], 4) * timed
        records["x"], records["y"] = 20.1 - frame - 10 * seconds, np.repeat([-5.1, 5.1], 4)
        records[records.dtype.names[3]] = seconds + np.tile([-1e-3, 1e-3], 4)
        scans.append(Scan(frame * 10**8, records))
    for _ in range(2):  # the second time, from what the scans have kept
        points = aggregate(scans, forward, Settings(method="std")).points
        np.testing.assert_allclose(points, [[18.1, -5.1, 0, 3], [18.1, 5.1, 0, 3]], atol=1e-3)
