"""Closing loops, the self-check, merging and upkeep, on small simulated drives."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import turned
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hetpr_ros import HetprError, Map, Scan, Settings, Trajectory, build_map, extend_map, merge_maps
from hetpr_ros.geometry.transforms import inverse, planar, rigid, separation
from hetpr_ros.mapping import closing
from hetpr_ros.mapping.loops import Fix
from hetpr_ros.mapping.pose_graph import FIXED, Edge, PoseGraph, root_of
from hetpr_ros.maps.range_images import pack_image, range_image, unpack_image, verdicts
from hetpr_ros.scans.aggregation import moved_points
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.mesh import box
from hetpr_ros.simulation.worlds import WORLDS

DATA = Path(__file__).parent / "data"
LIGHT = Settings(max_range=50)


def keyframes(drive, step, frames=None):
    """Return thinned scans without motion in them, as a SLAM system saves them, and their true poses."""
    scans = [drive.scan(frame).thinned(9000) for frame in frames or range(0, len(drive), step)]
    poses = drive.truth.at([scan.stamp_ns for scan in scans])
    clouds = [
        moved_points(scan, drive.truth, inverse(pose), True) for scan, pose in zip(scans, poses, strict=True)
    ]
    return [Scan.from_array(cloud, scan.stamp_ns) for cloud, scan in zip(clouds, scans, strict=True)], poses


def timed(scans, poses, later_ns=0):
    return Trajectory.from_matrices([scan.stamp_ns + later_ns for scan in scans], poses)


def drifted(poses, degrees):
    """Return poses that turn by so much more at every step."""
    result = [poses[0]]
    for step in np.linalg.solve(poses[:-1], poses[1:]):
        result.append(result[-1] @ step @ planar(np.radians(degrees)))
    return np.array(result)


def surfaces(site):
    return KDTree(np.concatenate([points[:, :3] + origin for origin, points, *_ in site.patches()]))


def worst_error(site, truth):
    return np.linalg.norm(site.route[-len(truth) :] - truth[:, :3, 3], axis=1).max()


@pytest.fixture(scope="module")
def blocks():
    """A drive round two blocks, whose last third repeats streets."""
    return keyframes(Drive(WORLDS["loop"](450, 2), "velodyne"), 2)


@pytest.fixture(scope="module")
def corner(blocks):
    return blocks[0][34:67], blocks[1][34:67]


@pytest.fixture(scope="module")
def closed(blocks, tmp_path_factory):
    scans, truth = blocks
    path = tmp_path_factory.mktemp("closed") / "map.hetpr"
    return build_map(scans, timed(scans, drifted(truth, 0.06)), path, LIGHT, drifting=True)


def test_drifting_odometry_gives_a_level_map_with_its_loops_closed(closed, blocks):
    assert np.linalg.norm((drifted(blocks[1], 0.06) - blocks[1])[:, :3, 3], axis=1).max() > 5
    assert worst_error(closed, blocks[1]) < 0.3
    assert len(closed.layout.loops)
    assert closed.drives[0]["seam"] < 0.05


def test_a_false_loop_bends_nothing_and_a_true_one_does(blocks, tmp_path, monkeypatch):
    scans, truth = blocks
    site = build_map(scans, timed(scans, drifted(truth, 0.012)), tmp_path / "map", LIGHT, keep_failed=True)
    true_groups = closing.find_loops(site)
    early = site.layout.places[np.arange(30, 34)]
    false = [
        Fix(along, pose, planar(0, 6, 0, 0) @ pose, along - 120)
        for along, pose in zip(early.along, early.poses, strict=True)
    ]
    monkeypatch.setattr(closing, "find_loops", lambda _: [false, *true_groups])
    closer = closing.Closer(site)
    closer.close_loops(timed(scans, truth))
    errors = np.linalg.norm(closer.placed.layout.frames.positions - truth[:, :3, 3], axis=1)
    assert errors.max() < 0.4 * worst_error(site, truth)
    assert len(closer.placed.layout.loops) == len(true_groups)


def test_poses_that_drift_are_refused_and_a_seam_of_metres_is_reported(blocks, tmp_path):
    scans, truth = blocks
    with pytest.raises(HetprError, match=r"revisits do not agree.*--odometry"):
        build_map(scans, timed(scans, drifted(truth, 0.08)), tmp_path / "map", LIGHT)
    assert not list(tmp_path.iterdir())
    wandering = truth.copy()
    wandering[:, :2, 3] += np.linspace(0, 2, len(truth))[:, None]
    site = build_map(scans, timed(scans, wandering), tmp_path / "map", LIGHT)
    assert 1.5 < site.drives[0]["widest_seam"] < 3
    assert site.header["weak"]


def slipped(poses):
    return np.concatenate([poses[:24], poses[24] @ planar(-1.0) @ inverse(poses[24]) @ poses[24:]])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda poses: poses @ planar(0, -1.8), r"another frame, about (1\.[6-9]|2\.\d) m and [01] degrees"),
        (lambda poses: poses @ planar(np.pi), r"another frame, about 0\.\d m and 1[78]\d degrees"),
        (lambda poses: poses @ turned("xyz", [-90, 0, -90]), "camera's axes"),
        (lambda poses: rigid(0 * poses[:, :3, :3] + np.eye(3), poses[:, :3, 3]), "no orientation"),
        (lambda poses: rigid(poses[:, :3, :3], poses[:, :3, 3] / 0.3048), r"3\.3 times as far"),
        (slipped, "they slip by"),
    ],
)
def test_poses_that_do_not_belong_to_the_scans_are_refused_with_the_cause(corner, tmp_path, spoil, words):
    with pytest.raises(HetprError, match=words):
        build_map(corner[0], timed(corner[0], spoil(corner[1])), tmp_path / "map", LIGHT)


@pytest.mark.parametrize(("seconds", "way"), [(0.4, "ahead of"), (-2.0, "behind")])
def test_a_shifted_clock_is_measured(blocks, corner, tmp_path, seconds, way):
    with pytest.raises(HetprError, match=f"s {way} the scans'") as refusal:
        build_map(corner[0], timed(*blocks, round(seconds * 1e9)), tmp_path / "map", LIGHT)
    assert float(re.search(r"about (\S+) s", str(refusal.value))[1]) == pytest.approx(abs(seconds), abs=0.03)


def test_a_failing_map_replaces_nothing_unless_it_is_wanted(corner, tmp_path):
    scans, truth = corner
    path = build_map(scans[::4], timed(scans, truth), tmp_path / "map", LIGHT).path  # keyframes 8 m apart
    before, wrong = path.read_bytes(), timed(scans, truth @ planar(1.5))
    with pytest.raises(HetprError, match="--keep-failed"):
        build_map(scans, wrong, path, LIGHT)
    assert path.read_bytes() == before
    assert "another frame" in build_map(iter(scans), wrong, path, LIGHT, keep_failed=True).drives[0]["fault"]


def test_one_bad_pose_is_no_reason_to_refuse(corner, tmp_path):
    poses = corner[1].copy()
    poses[15] = poses[15] @ planar(0.5, 2)
    assert not build_map(corner[0], timed(corner[0], poses), tmp_path / "map", LIGHT).drives[0]["fault"]


def test_a_bare_corridor_is_refused_without_odometry_and_followed_with_it(world, tmp_path):
    walls = [box([100, y, 0], [600, 0.2, 3]) for y in (-1.6, 1.6)] + [
        box([100, 0, z], [600, 4, 0.2]) for z in (-0.2, 3)
    ]
    walls += [box([x, 0.5 * x, 0], [0.5, 1, 3]) for x in (-2, -3)]  # soon out of range
    route = np.outer(np.linspace(0, 30, 61), [1, 0, 0])
    corridor = replace(world, triangles=np.concatenate(walls), route=route, kerb=0, lane=0, sensor_height=0.6)
    scans, truth = keyframes(Drive(corridor, "velodyne", speed=4), 1)
    near = [scan.records[np.linalg.norm(scan.points()[:, :3], axis=1) < 12] for scan in scans]
    scans = [Scan(scan.stamp_ns, records) for scan, records in zip(scans, near, strict=True)]
    with pytest.raises(HetprError, match=r"bare corridor.*--odometry"):
        build_map(scans, None, tmp_path / "map", LIGHT)
    assert (
        worst_error(build_map(scans, timed(scans, truth), tmp_path / "map", LIGHT, drifting=True), truth)
        < 0.2
    )


def test_two_maps_merge_in_the_frame_of_the_first(blocks, tmp_path):
    scans, truth = blocks
    first = build_map(scans[:40], timed(*blocks), tmp_path / "first", LIGHT)
    own = planar(2.0, 300, -40, 7) @ drifted(truth[20:80], 0.01)
    build_map(scans[20:80], timed(scans[20:80], own), tmp_path / "second", LIGHT)
    both = merge_maps(first.path, tmp_path / "second", tmp_path / "both")
    np.testing.assert_array_equal(both.poses[: len(first)], first.poses)
    assert [drive["scans"] for drive in both.drives] == [40, 60]
    assert worst_error(both, truth[20:80]) < 0.8
    assert np.abs(both.route[40:55] - truth[20:35, :3, 3]).max() < 0.1


def test_fixes_that_contradict_each_other_are_refused(blocks, tmp_path):
    scans, truth = blocks
    path = build_map(scans[:70], timed(*blocks), tmp_path / "map", LIGHT).path
    poses = planar(1.0, 50) @ np.concatenate([truth[:25], planar(0, 0, 0, 3.5) @ truth[45:70]])
    parts = scans[:25] + scans[45:70]
    with pytest.raises(HetprError, match="contradict each other"):
        extend_map(path, parts, timed(parts, poses))


def test_a_further_drive_removes_what_has_vanished_and_does_not_double_the_map(world, tmp_path):
    beside = world.route[60] + [0, 5.5, 0]
    crate, hidden = box(beside, [2, 2, 2.5]), box(world.route[190] + [0, 5.5, 0], [2, 2, 2.5])
    bare = replace(world, kerb=0)
    before = replace(bare, triangles=np.concatenate([bare.triangles, crate, hidden]))
    scans, truth = keyframes(Drive(before, "velodyne"), 2)
    first = build_map(scans, timed(scans, truth), tmp_path / "map", LIGHT)
    size, raised = first.path.stat().st_size, [np.add(beside, [0, 0, 1.5]), world.route[190] + [0, 5.5, 1.5]]
    assert (surfaces(first).query(raised)[0] < 1.1).all()
    scans, truth = keyframes(Drive(bare, "velodyne", 2), 1, range(0, 42, 2))
    second = extend_map(first.path, scans, timed(scans, truth))
    assert (surfaces(second).query(raised)[0] < 1.1).tolist() == [False, True]
    assert second.path.stat().st_size < 1.15 * size


@pytest.mark.parametrize("released", sorted(DATA.glob("*.hetpr")), ids=lambda path: path.stem)
def test_every_released_format_takes_a_further_drive(released, tmp_path):
    old = Map(shutil.copy(released, tmp_path))
    scans = list(map(Scan.from_array, old.stored_clouds(), old.stamps_ns + 10**15))
    new = extend_map(old.path, scans, timed(scans, planar(0, 500) @ old.poses), aligned=True)
    assert new.reader.version == 3
    assert [drive["scans"] for drive in new.drives] == [*(drive["scans"] for drive in old.drives), len(scans)]
    np.testing.assert_array_equal(new.poses[: len(old)], old.poses)
    assert surfaces(new).query(surfaces(old).data)[0].max() < 0.06


@given(st.integers(0, 10**6))
def test_the_pose_graph_undoes_any_shifts_and_ignores_a_false_edge(seed):
    rng = np.random.default_rng(seed)
    far, count = rng.uniform(-5e6, 5e6, 3), 6
    truth = [turned("zyx", rng.uniform(-180, 180, 3), far + rng.normal(0, 40, 3)) for _ in range(count)]
    about = rigid(np.eye(3), far)
    wrong = [about @ turned("zyx", rng.normal(0, 8, 3), rng.normal(0, 5, 3)) @ inverse(about) for _ in truth]
    root, wrong = root_of(0.05, 0.002), [*wrong, np.eye(4)]
    pairs = [(FIXED, 0), *((i, (i + 1) % count) for i in range(count))]
    edges = [Edge((i, j), (wrong[i] @ truth[j], wrong[j] @ truth[j]), root) for i, j in pairs]
    edges.append(
        Edge((1, 4), (wrong[1] @ truth[4] @ planar(0, 30), wrong[4] @ truth[4]), root, doubtful=True)
    )
    graph = PoseGraph(np.array([(wrong[i] @ truth[i])[:3, 3] for i in range(count)]), edges)
    shifts, _ = graph.solve(np.tile(np.eye(4), (count, 1, 1)))
    assert max(separation(shifts[i] @ wrong[i] @ truth[i], truth[i])[0] for i in range(count)) < 0.1


@given(st.integers(0, 10**6), st.floats(3, 45))
def test_a_range_image_sees_through_what_is_nearer_and_knows_nothing_of_what_is_behind(seed, radius):
    rng = np.random.default_rng(seed)
    rays = rng.normal(size=(60_000, 4)).astype(np.float32)
    sphere = rays * np.float32(radius) / np.linalg.norm(rays[:, :3], axis=1, keepdims=True)
    image = unpack_image(pack_image(range_image(sphere, np.eye(3))))
    pose, some = turned("zyx", rng.uniform(-180, 180, 3)), sphere[:1000]
    nearer, same, behind = (verdicts(image, pose, some * np.float32(share)) for share in (0.8, 1, 1.2))
    assert (nearer[1], same[0], *behind) == (0, 0, 0, 0)
    assert min(nearer[0], same[1]) > 900
