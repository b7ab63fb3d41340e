"""TF, the built-in odometry and further drives."""

import shutil
from heapq import merge

import numpy as np
import pytest
from helpers import assert_found, turned, window
from hypothesis import given
from hypothesis import strategies as st
from robot import T_BASE_SENSOR, base_odometry, kidnapped, mounting

from hetpr_ros import HetprError, Map, Recognizer, Trajectory, build_map, extend_map, open_scans
from hetpr_ros.geometry.trajectory import Frames, to_rows
from hetpr_ros.geometry.transforms import inverse, separation
from hetpr_ros.motion.frame_tree import FrameTree
from hetpr_ros.motion.scan_odometry import scan_odometry
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import pose_messages, scan_messages, tf_messages, write_bag
from hetpr_ros.sources.motions import Motions

AT_REST = [0, 0, 0, 0, 0, 0, 1.0]


@given(st.integers(0, 10**6), st.integers(0, 5), st.integers(0, 5))
def test_any_two_frames_of_a_tree_are_linked(seed, first, second):
    rng, tree, in_root = np.random.default_rng(seed), FrameTree(), [np.eye(4)]
    for child in range(1, 6):
        parent, link = rng.integers(child), turned("zyx", rng.uniform(-180, 180, 3), rng.normal(size=3))
        in_root.append(in_root[parent] @ link)
        for stamp_ns in (0, 100):
            tree.add(stamp_ns, to_rows(link).tolist(), Frames(str(parent), str(child)), static=child % 2 == 1)
    pose = tree.pose(Frames(str(first), str(second)), 50)
    np.testing.assert_allclose(pose, inverse(in_root[first]) @ in_root[second], atol=1e-9)


def test_a_tree_knows_nothing_across_a_loop_of_the_clock_or_to_a_stranger():
    tree, frames = FrameTree(kept=100), Frames("odom", "base")
    for seconds in (50, 51, 1, 2):
        tree.add(seconds * 10**9, AT_REST, frames, static=False)
    tree.add(0, AT_REST, Frames("base", "odom"), static=False)  # a cycle must not hang it
    assert tree.pose(Frames("odom", "lidar"), 10**9) is None
    assert tree.pose(frames, 50 * 10**9) is None


@pytest.mark.parametrize("source", [None, "tf", "tf:odom", "/odom"])
def test_a_bag_gives_the_lidars_poses_through_its_mounting(revisit, tmp_path, source):
    scans = [revisit.scan(frame) for frame in range(40, 44)]
    base = base_odometry(revisit, scans)
    moves = tf_messages(base, "/tf", "odom", "base_link"), pose_messages(base, "/odom", "odom", "base_link")
    write_bag(tmp_path / "bag", merge(mounting(revisit), *moves, scan_messages(scans, "/points")))
    motions = Motions(open_scans(tmp_path / "bag"))
    stamps = [scan.stamp_ns for scan in scans]
    expected = T_BASE_SENSOR @ revisit.odometry.at(stamps)
    np.testing.assert_allclose(motions.odometry(source).at(stamps), expected, atol=1e-6)
    with pytest.raises(HetprError, match="does not move the clouds' frame, velodyne, in map"):
        motions.poses("tf")


@pytest.mark.parametrize("sensor", ["avia", "velodyne"])
def test_the_built_in_odometry_follows_a_drive_that_starts_at_speed(world, sensor):
    drive = Drive(world, sensor, 3)
    scans = [drive.scan(frame) for frame in range(20, 45)]
    odometry, (first, last) = scan_odometry(scans), (scans[2].stamp_ns, scans[-1].stamp_ns)
    estimate, truth = (inverse(poses.at(first)) @ poses.at(last) for poses in (odometry, drive.truth))
    metres, degrees = separation(estimate, truth)
    assert metres < 0.3
    assert degrees < 1.0


def test_frames_from_before_a_kidnapping_do_not_carry_the_pose(site, world):
    drive, recognizer = Drive(world, "avia", 2), Recognizer(site)
    assert recognizer.recognize(window(drive, 39), drive.odometry).accepted
    scans, _ = kidnapped(drive, range(20, 38), range(80, 82))
    assert not recognizer.recognize(scans, drive.odometry).accepted


def test_a_bag_without_poses_makes_a_map_and_is_located_in_it(hetpr, revisit, read_rows, tmp_path):
    scans = [revisit.scan(frame) for frame in range(20, 70)]
    write_bag(tmp_path / "bag", scan_messages(scans, "/points"))
    assert "self-check passed" in hetpr("build-map", tmp_path / "bag", "-o", tmp_path / "map").stdout
    assert Map(tmp_path / "map").along[-1] == pytest.approx(46, abs=4)
    done = hetpr("locate", tmp_path / "map", tmp_path / "bag", "--csv", tmp_path / "out.csv")
    assert "using the built-in odometry" in done.stderr
    assert [row["accepted"] for row in read_rows(tmp_path / "out.csv")] == ["1"] * 5


def test_a_further_drive_is_aligned_and_added(mapping, revisit, world, tmp_path):
    path = tmp_path / "site.hetpr"
    old = build_map(map(mapping.scan, range(50)), mapping.truth, path)
    shutil.copy(path, tmp_path / "before")
    far = [revisit.scan(frame) for frame in range(116, 119)]
    with pytest.raises(HetprError, match="--aligned"):
        extend_map(path, far, revisit.odometry)
    assert path.read_bytes() == (tmp_path / "before").read_bytes()

    site = extend_map(path, [revisit.scan(frame) for frame in range(20, len(revisit))], revisit.odometry)
    np.testing.assert_array_equal(site.poses[: len(old)], old.poses)
    assert len(site) > len(old) + 15
    query, recognizer = Drive(world, "velodyne", 2), Recognizer(site)
    for frame in (10, 110):
        scan = query.scan(frame)
        assert_found(recognizer.recognize(scan, query.odometry), query.truth.at(scan.stamp_ns), 1.0, 1.5)


def test_poses_in_the_maps_frame_are_kept(hetpr, site, bags, revisit, tmp_path):
    path = shutil.copy(site.path, tmp_path / "site.hetpr")
    hetpr("build-map", bags / "query", "--poses", "/ground_truth", "-o", path, "--append")
    added = Map(path)
    truth = Trajectory(revisit.truth.stamps_ns, revisit.truth.rows).at(added.stamps_ns[len(site) :])
    np.testing.assert_allclose(added.poses[len(site) :], truth, atol=1e-6)
