"""Several LiDARs on one robot, whose poses a source holds, and the robot's own body."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import turned
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import HetprError, Scan, Settings, Trajectory
from hetpr_ros.geometry.trajectory import Frames, to_rows
from hetpr_ros.geometry.transforms import inverse, transform
from hetpr_ros.motion.body import without_body
from hetpr_ros.motion.frame_tree import FrameTree
from hetpr_ros.motion.mounting import lidar_poses
from hetpr_ros.motion.rig import Rig

MS = 10**6
MOUNTS = {"front": turned("y", 10, [1, 0, 0.5]), "rear": turned("z", 180, [-1, 0.2, 0.7])}
POSTS = np.array([[6.0, 1, 1], [-7, 2, 0.5]])  # in the base's frame
BOX = {"min_x": -2.5, "max_x": 0.1, "min_y": -0.5, "max_y": 0.5, "min_z": -1, "max_z": 0.5}


def robot():
    tree = FrameTree()
    for frame, mount in MOUNTS.items():
        tree.add(0, to_rows(mount).tolist(), Frames("base_link", frame), static=True)
    return tree


def sweep(frame, ms):
    """The posts as one LiDAR sees them. Only the front one times its points."""
    scan = Scan.from_array(transform(inverse(MOUNTS.get(frame, np.eye(4))), POSTS), ms * MS)
    if frame != "front":
        return replace(scan, frame_id=frame)
    records = np.zeros(2, [*scan.records.dtype.descr, ("t", "<u4")])
    records[["x", "y", "z"]], records["t"] = scan.records, [0, 90 * MS]
    return Scan(ms * MS, records, frame)


def play(rig, sweeps):
    return [merged for frame, ms in sweeps for merged in rig.add(sweep(frame, ms))] + rig.flush()


def test_points_land_in_the_main_lidars_frame_at_their_own_times():
    rig = Rig(robot())
    rig.expect("rear")
    rig.expect("front")
    [merged] = play(rig, [("rear", 980), ("front", 1000)])
    points, seconds = merged.timed_points()
    assert (merged.stamp_ns, merged.frame_id) == (1000 * MS, "front")
    np.testing.assert_allclose(transform(MOUNTS["front"], points)[:, :3], [*POSTS, *POSTS], atol=1e-5)
    np.testing.assert_allclose(seconds, [-0.02, -0.02, 0, 0.09], atol=1e-6)


@given(st.lists(st.sampled_from([0, 180, 90]) | st.floats(-180, 180), min_size=3, max_size=3))
def test_any_mounting_survives_being_a_quaternion(degrees):
    mount = turned("zyx", degrees, [1, 2, 3])
    np.testing.assert_allclose(Trajectory([0], [to_rows(mount)]).at(0), mount, atol=1e-9)


def test_a_lone_lidar_passes_through_at_once():
    rig, scan = Rig(FrameTree()), sweep("front", 0)
    assert [rig.add(scan)[0] is scan for _ in range(3)] == [True] * 3


@pytest.mark.parametrize("silent", MOUNTS)
@given(st.sampled_from([50, 100, 200, 1000]), st.integers(0, 49))
def test_a_lidar_that_falls_silent_is_not_waited_for_and_joins_again(silent, period, phase):
    sweeps = [(frame, i * period + phase * (frame == "rear")) for i in range(60) for frame in MOUNTS]
    sweeps = [(frame, ms) for frame, ms in sweeps if frame != silent or not 10 <= ms // period < 45]
    merged = play(Rig(robot()), sweeps)
    sizes = {scan.stamp_ns // MS // period: len(scan.records) for scan in merged}
    assert {scan.frame_id for scan in merged} == {"front"}
    assert (np.diff([scan.stamp_ns for scan in merged]) > 0).all()
    assert {sizes[i] for i in (*range(2, 10), *range(48, 59))} == {4}
    assert {sizes[i] for i in range(15, 45)} == {2}


def test_a_faster_lidar_gives_several_sweeps_to_each_round():
    sweeps = [("front", ms) for ms in range(0, 1000, 100)] + [("rear", ms) for ms in range(10, 1000, 50)]
    merged = play(Rig(robot()), sorted(sweeps, key=lambda pair: pair[1]))
    assert [len(scan.records) for scan in merged[2:-1]] == [6] * 8


@pytest.mark.parametrize(
    ("frame", "late", "words"), [("roof", 0, "no TF links"), ("rear", 37_000, "one clock")]
)
def test_a_lidar_that_cannot_be_merged_is_left_out_and_named(frame, late, words):
    rig = Rig(robot())
    merged = play(rig, [pair for ms in range(0, 4000, 100) for pair in (("front", ms), (frame, ms + late))])
    assert [scan.stamp_ns // MS for scan in merged] == list(range(0, 4000, 100))
    assert words in rig.problem


def test_a_driver_that_comes_back_under_another_frame_is_followed():
    merged = play(Rig(FrameTree()), [("front" if i < 5 else "roof", i * 100) for i in range(40)])
    assert [scan.frame_id for scan in merged[-20:]] == ["roof"] * 20


def test_the_body_and_the_minimum_range_are_cut_out():
    scan = Scan.from_array([[0.3, 0, 0], [-2, 0.4, -0.9], [-2, 0.6, -0.9], [0.7, 0, 0], [np.nan, 0, 0]])
    assert without_body(scan, Settings()) is scan
    kept = without_body(scan, Settings().updated({"min_range": 0.5, "body": BOX})).points()
    np.testing.assert_allclose(kept[:, :3], [[-2, 0.6, -0.9], [0.7, 0, 0]], atol=1e-6)
    with pytest.raises(HetprError, match=r"body\.min_y"):
        Settings().updated({"body.max_x": 1})


def test_the_minimum_range_is_from_each_points_own_lidar():
    merged = play(Rig(robot()), [("front", 0), ("rear", 0), ("front", 100), ("rear", 100)])[-1]
    kept = without_body(merged, Settings(min_range=6.5)).points()
    np.testing.assert_allclose(transform(MOUNTS["front"], kept)[:, :3], POSTS[::-1], atol=1e-5)


@pytest.mark.parametrize("whose", ["base_link", "front"])
def test_tf_tells_whose_poses_a_topic_holds_if_it_moves_the_robot_too(whose):
    tree, stamps = robot(), np.arange(5) * 100 * MS
    base = np.array([turned("z", 5 * i, [i, 0, 0]) for i in range(5)])
    given = base if whose == "base_link" else base @ MOUNTS["front"]
    topic = Trajectory.from_matrices(stamps, given, "/pose", Frames("map"))
    doubted = lidar_poses(topic, tree, Frames("map", "front"))
    assert "base_link or of front" in doubted.doubt
    np.testing.assert_allclose(doubted.rival.at(stamps), given @ MOUNTS["front"], atol=1e-9)
    for stamp, pose in zip(stamps, base, strict=True):
        tree.add(stamp, to_rows(pose).tolist(), Frames("map", "base_link"), static=False)
    for source in (topic, None):
        found = lidar_poses(source, tree, Frames("map", "front"))
        assert not found.doubt
        np.testing.assert_allclose(found.poses.at(stamps), base @ MOUNTS["front"], atol=1e-9)
