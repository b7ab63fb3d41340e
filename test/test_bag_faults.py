"""Bags whose stamps, clocks and frames are not what they seem, and bags of several LiDARs."""

from dataclasses import replace

import numpy as np
import pytest
from file_formats import header, new, write_mcap
from helpers import still_cloud, turned
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import Bag, HetprError, Motions, Scan, Trajectory, open_scans
from hetpr_ros.geometry.transforms import inverse, separation, transform
from hetpr_ros.simulation.recording import pose_messages, scan_messages, store, tf_messages
from hetpr_ros.sources.bags.stamping import Stamped, steadied
from hetpr_ros.sources.hints import Hints
from hetpr_ros.sources.map_sources import open_source
from hetpr_ros.sources.poses.pose_files import write_tum
from hetpr_ros.sources.scans import Clock

S = 10**9
STAMPS = 1_650_000_000 * S + np.arange(40) * S // 5 + 31_000_000
MOUNT = turned("z", 0, [0.9, -0.3, 1.1])
REAR = turned("z", 180, [-1.4, 0, 0.2])


@pytest.fixture(scope="module")
def drive(mapping):
    """The scans and the poses of a LiDAR that sways from side to side as it is driven."""
    sways = [turned("z", 25 * np.sin(i / 6)) for i in range(40)]
    clouds, poses = zip(*(still_cloud(mapping, 30 + i) for i in range(40)), strict=True)
    return [
        transform(inverse(sway), cloud[::5]) for sway, cloud in zip(sways, clouds, strict=True)
    ], np.array(poses) @ sways


def clouds(points, stamps=STAMPS, late=0, frame="lidar", topic="/points"):
    scans = (replace(Scan.from_array(*pair), frame_id=frame) for pair in zip(points, stamps, strict=False))
    return recorded(scan_messages(scans, topic), late)


def recorded(messages, late=0):
    return [(int(time) + late, *rest) for time, (_, *rest) in zip(STAMPS, messages, strict=False)]


def odometry(poses, child="lidar", stamps=STAMPS, write=pose_messages, topic="/odom"):
    return recorded(write(Trajectory.from_matrices(stamps, poses), topic, "odom", child))


def bare_poses(rows):
    name = "geometry_msgs/msg/PoseStamped"
    for stamp, row in zip(STAMPS.tolist(), rows, strict=True):
        parts = new("geometry_msgs/msg/Point", *row[:3]), new("geometry_msgs/msg/Quaternion", *row[3:])
        message = new(name, header(stamp, "map"), new("geometry_msgs/msg/Pose", *parts))
        yield stamp, "/pose", name, bytes(store().serialize_cdr(message, name))


def rows_of(poses):
    return Trajectory.from_matrices(STAMPS, poses).rows


def mounted(frame, mount, base="base_link"):
    return odometry([mount], frame, STAMPS[:1], lambda p, t, _, c: tf_messages(p, t, base, c), "/tf_static")


def bag_of(folder, *streams):
    return write_mcap(
        folder / "a.mcap", sorted((m for stream in streams for m in stream), key=lambda m: m[0])
    )


def assert_poses(scans, poses, truth, metres=1e-4):
    stamps = [scan.stamp_ns for scan in scans]
    assert poses.covering(stamps).all()
    assert max(separation(*pair)[0] for pair in zip(poses.at(stamps), truth, strict=True)) < metres


def test_python_callers_get_the_lidars_poses_as_the_command_does(drive, tmp_path):
    points, truth = drive
    bag = Bag(
        bag_of(
            tmp_path, clouds(points), odometry(truth @ inverse(MOUNT), "base_link"), mounted("lidar", MOUNT)
        )
    )
    for poses in (bag.poses("/odom"), bag.poses(), open_scans(bag.path).poses("/odom")):
        assert_poses(bag.scans(), poses, truth)
    with pytest.raises(HetprError, match="a world frame"):
        Bag(bag_of(tmp_path, clouds(points[:2], frame="odom"), odometry(truth))).poses()


@pytest.mark.parametrize(
    ("whose", "base"), [("base", "base_link"), ("base", "chassis"), ("lidar", "base_link")]
)
def test_the_scans_tell_whose_poses_a_topic_holds(drive, tmp_path, whose, base):
    points, truth = drive
    bag = Bag(
        bag_of(
            tmp_path,
            clouds(points),
            bare_poses(rows_of(truth @ inverse(MOUNT) if whose == "base" else truth)),
            mounted("lidar", MOUNT, base),
        )
    )
    assert_poses(bag.scans(), bag.poses(), truth)


def test_a_flag_says_whose_poses_they_are_where_the_scans_cannot(drive, tmp_path):
    points, truth = drive
    above = turned("z", 0, [0, 0, 1.2])
    path = bag_of(
        tmp_path, clouds(points[:8]), bare_poses(rows_of(truth @ inverse(above))), mounted("lidar", above)
    )
    write_tum(tmp_path / "base.tum", Trajectory.from_matrices(STAMPS, truth @ inverse(above)))
    with pytest.raises(HetprError, match="--pose-frame base_link"):
        open_scans(path).poses()
    for source in ("/pose", tmp_path / "base.tum"):
        assert_poses(scans := open_scans(path, pose_frame="base_link"), scans.poses(source), truth[:8])
    assert_poses(scans := open_scans(path, pose_frame="lidar"), scans.poses(), truth[:8] @ inverse(above))
    with pytest.raises(HetprError, match="no TF of the recording links bsae_link"):
        open_scans(path, pose_frame="bsae_link").poses()


@pytest.mark.parametrize(
    ("spoiled", "words"),
    [
        (lambda p: np.c_[rows_of(p)[:, :3], [[0, 0, 0, 1]] * 40], "orientation of /pose never changes"),
        (lambda p: rows_of(p) * [1, 1, 1, 0, 0, 0, 0], "positions alone"),
        (
            lambda p: rows_of(p) * [1e-5, 1e-5, 1, 1, 1, 1, 1] + [47, 8, 0, 0, 0, 0, 0],
            "latitude and longitude",
        ),
        (lambda p: rows_of(p) * [100, 100, 100, 1, 1, 1, 1], "in metres"),
        (lambda p: rows_of(p @ turned("yz", [90, -90]).T), "--pose-frame camera"),
    ],
)
def test_what_is_not_the_lidars_pose_in_metres_is_refused(drive, tmp_path, spoiled, words):
    with pytest.raises(HetprError, match=words):
        Bag(bag_of(tmp_path, clouds(drive[0][:20]), bare_poses(spoiled(drive[1])))).poses()


def test_scans_in_millimetres_are_refused(drive, tmp_path):
    with pytest.raises(HetprError, match="millimetres"):
        Bag(bag_of(tmp_path, clouds([points * 1000 for points in drive[0][:2]]), odometry(drive[1]))).poses()


def test_poses_before_the_odometry_has_started_are_skipped(drive, tmp_path):
    rows = rows_of(drive[1])
    rows[:3], rows[9, 0] = 0, np.nan
    poses = Bag(bag_of(tmp_path, clouds(drive[0][:1]), bare_poses(rows))).poses()
    assert poses.stamps_ns.tolist() == np.delete(STAMPS, [0, 1, 2, 9]).tolist()


@pytest.mark.parametrize(
    ("stamps", "metres"),
    [
        (STAMPS + 37 * S, 1e-4),
        (STAMPS - 3 * S, 0.15),
        (STAMPS - STAMPS[0] + 812 * S, 0.15),
        (STAMPS * 0, 0.15),
        (STAMPS // S * S, 0.15),
    ],
    ids=["TAI", "unsynchronised", "since boot", "zero", "whole seconds"],
)
def test_scans_on_another_clock_get_their_poses_though_they_were_recorded_late(
    drive, tmp_path, stamps, metres
):
    bag = Bag(bag_of(tmp_path, clouds(drive[0], stamps, late=S // 8), odometry(drive[1])))
    assert_poses(bag.scans(), bag.poses(), drive[1], metres)


def test_poses_that_were_only_recorded_late_keep_their_stamps(drive, tmp_path):
    bag = Bag(bag_of(tmp_path, clouds(drive[0]), recorded(odometry(drive[1]), 2 * S)))
    assert bag.poses().stamps_ns.tolist() == STAMPS.tolist()


@pytest.mark.parametrize("tf_stamps", [STAMPS + 9000 * S, STAMPS[:10]], ids=["another clock", "stops"])
def test_the_built_in_odometry_stands_in_for_tf(drive, tmp_path, tf_stamps):
    points, truth = drive
    tf = odometry(truth[: len(tf_stamps)], stamps=tf_stamps, write=tf_messages, topic="/tf")
    poses = Motions(open_scans(bag_of(tmp_path, clouds(points[:25]), tf))).odometry(None)
    assert "built-in" in poses.name
    assert (
        separation(inverse(poses.at(STAMPS[0])) @ poses.at(STAMPS[24]), inverse(truth[0]) @ truth[24])[0]
        < 0.3
    )


@pytest.mark.parametrize(
    ("count", "odometry_flag", "given"),
    [(40, None, True), (10, None, False), (10, "tf", True), (40, "builtin", False)],
)
def test_a_bag_without_poses_is_mapped_from_tf_if_that_lasts(drive, tmp_path, count, odometry_flag, given):
    tf = odometry(drive[1][:count], stamps=STAMPS[:count], write=tf_messages, topic="/tf")
    source = open_source(bag_of(tmp_path, clouds(drive[0]), tf), None, None, Hints(), odometry=odometry_flag)
    assert (source.drifting, source.poses is not None) == (True, given)


def test_tf_that_a_localiser_post_dates_is_on_the_scans_clock(drive, tmp_path):
    ahead = Trajectory.from_matrices(STAMPS + 2 * S, [np.eye(4)] * 40)
    tf = (
        odometry(drive[1], write=tf_messages, topic="/tf"),
        recorded(tf_messages(ahead, "/tf", "map", "odom")),
    )
    poses = Bag(bag_of(tmp_path, clouds(drive[0]), *tf)).poses()
    np.testing.assert_allclose(poses.at(STAMPS[-1]), drive[1][-1], atol=1e-6)


def mended(stamps, records):
    messages = [
        Stamped(int(record), int(stamp), "", None) for record, stamp in zip(records, stamps, strict=True)
    ]
    return [message.stamp_ns for message in steadied(messages, Clock())]


@given(st.integers(1, 39), st.integers(1, 6), st.sampled_from([-STAMPS[0], -S, 2 * S, 86_400 * S]))
def test_stamps_that_leap_for_a_few_scans_are_mended(first, count, leap):
    stamps = STAMPS.copy()
    stamps[first : min(first + count, 39)] += leap
    assert mended(stamps, STAMPS + 5 * S) == STAMPS.tolist()


def test_stamps_are_put_in_order_and_otherwise_left_alone():
    swapped = np.concatenate([STAMPS[:9], [STAMPS[8] - 10**6], STAMPS[9:]])
    assert mended(swapped, np.sort(swapped)) == sorted(swapped)
    assert mended(STAMPS, np.where(np.arange(40) // 8 == 2, STAMPS[24], STAMPS)) == STAMPS.tolist()  # a stall
    assert mended(looped := np.tile(STAMPS[:20], 2), STAMPS) == looped.tolist()


@pytest.mark.parametrize("topics", [("/front", "/rear"), ("/points", "/points")])
def test_several_lidars_are_merged_through_tf(drive, tmp_path, topics):
    points, truth = drive[0][:20], drive[1]
    halves = [[cloud[side * cloud[:, 0] > 0] for cloud in points] for side in (1, -1)]
    behind = [transform(inverse(REAR) @ MOUNT, cloud) for cloud in halves[1][:12]]  # and then it falls silent
    streams = (
        clouds(halves[0], frame="front", topic=topics[0]),
        clouds(behind, late=-9, frame="rear", topic=topics[1]),
    )
    base = odometry(truth @ inverse(MOUNT), "base_link")
    path = bag_of(tmp_path, *streams, base, mounted("front", MOUNT), mounted("rear", REAR))
    scans = open_scans(path, topics)
    assert_poses(scans, scans.poses(), truth[:20])
    for number, scan in enumerate(open_scans(path, ",".join(topics))):
        expected = points[number] if number < 12 else halves[0][number]
        np.testing.assert_allclose(np.sort(scan.points(), axis=0), np.sort(expected, axis=0), atol=1e-4)
    with pytest.raises(HetprError, match="no TF links the clouds' frames front and rear"):
        list(open_scans(bag_of(tmp_path, *streams), topics))


def test_two_lidars_that_share_a_frame_and_a_topic_are_merged(drive, tmp_path):
    first, second = ([cloud[half::2] for cloud in drive[0]] for half in (0, 1))
    jitter = np.where(np.arange(40) % 3, 10**6, -(10**6))
    scans = open_scans(bag_of(tmp_path, clouds(first), clouds(second, STAMPS + jitter, late=10**6)))
    assert len(scans) == 40
    assert [len(scan.records) for scan in scans] == list(map(len, drive[0]))
