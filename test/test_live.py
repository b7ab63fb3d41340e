"""The node's logic, without ROS."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import turned
from hypothesis import given
from hypothesis import strategies as st
from robot import PERIOD_NS, depth_image

from hetpr_ros import HetprError, Scan, Trajectory
from hetpr_ros.geometry.trajectory import Frames, to_rows
from hetpr_ros.geometry.transforms import inverse, planar, separation
from hetpr_ros.node_options import Options
from hetpr_ros.ros import backlog, health, robot_frames
from hetpr_ros.ros.appearance import Appearance
from hetpr_ros.ros.backlog import Backlog
from hetpr_ros.ros.correction import Correction, yaw_of
from hetpr_ros.ros.last_pose import LastPose
from hetpr_ros.ros.located import Located
from hetpr_ros.ros.pose_inputs import MapPose
from hetpr_ros.ros.robot_frames import RobotFrames
from hetpr_ros.ros.status import Status
from hetpr_ros.ros.watchdog import Watchdog
from hetpr_ros.scans.windows import CLOCK_JUMPED, GAP, LATE
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.sensors import SENSORS

AT_REST = [0, 0, 0, 0, 0, 0, 1.0]
ODOM = Frames("odom", "velodyne")


@pytest.fixture
def clock(monkeypatch):
    """A monotonic clock that only the test moves."""
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    for module in (backlog, health, robot_frames):
        monkeypatch.setattr(module, "time", clock)
    return clock


def add(waiting, frames):
    return [waiting.add(Scan.from_array(np.ones((1, 3)), frame * PERIOD_NS)) for frame in frames]


def taken(waiting):
    return [arrival.scan.stamp_ns // PERIOD_NS for arrival in iter(waiting.take, None)]


def following(poses, frames=ODOM, **options):
    robot = RobotFrames(Options(**{"odometry": "/odom"} | options))
    for stamp_ns, row in zip(poses.stamps_ns.tolist(), poses.rows.tolist(), strict=True):
        robot.add_pose(stamp_ns, row, frames)
    return robot


def resting(frames):
    return following(Trajectory([frame * PERIOD_NS for frame in frames], [AT_REST] * len(frames)), Frames())


def test_a_burst_of_scans_is_given_out_whole_and_in_order(clock):
    waiting = Backlog(lambda scan: False)
    assert add(waiting, [*range(20), 23, 22, 24])[-2] == LATE
    assert taken(waiting) == [*range(20), 23, 24]
    assert (waiting.frames, waiting.continuity.lost, waiting.skipped) == (23, 3, 0)


def test_a_node_that_stays_behind_takes_the_newest_scan_and_counts_the_rest(clock):
    waiting = Backlog(lambda scan: False)
    add(waiting, range(10))
    assert waiting.take().scan.stamp_ns == 0
    clock.now += 1.1
    assert (taken(waiting), waiting.skipped) == ([9], 8)
    add(waiting, range(10, 15))
    assert taken(waiting) == [14]
    clock.now += 1.1
    add(waiting, range(15, 20))
    assert taken(waiting) == [*range(15, 20)]


def test_scans_wait_for_lagging_odometry_and_none_is_skipped(clock):
    robot = resting(range(6))
    waiting = Backlog(robot.awaited)
    add(waiting, range(12))
    assert taken(waiting) == [*range(6)]
    for frame in range(6, 30):
        clock.now += 0.1
        robot.add_pose(frame * PERIOD_NS, AT_REST, Frames())
        add(waiting, [frame + 6])
        assert taken(waiting) == [frame]


def test_silent_odometry_is_waited_for_only_once(clock):
    robot = resting([0])
    waiting = Backlog(robot.awaited)
    add(waiting, [5, 6])
    assert taken(waiting) == []
    clock.now += 0.9
    assert taken(waiting) == []
    clock.now += 0.2
    add(waiting, [7])
    assert taken(waiting) == [5, 6, 7]
    frames = robot.at(waiting.continuity.newest)
    assert (frames.T_odom_sensor, "has stopped" in frames.problem) == (None, True)


@pytest.mark.parametrize(("first", "fault"), [(0, CLOCK_JUMPED), (500, GAP)])
def test_a_jump_of_the_clock_is_named(first, fault):
    assert add(Backlog(lambda scan: False), [50, 51, first, first + 1]) == ["", "", fault, ""]


def test_odometry_that_resets_or_has_no_mounting_gives_no_correction(revisit):
    scan = revisit.scan(50)
    T_odom_sensor = following(revisit.odometry).at(scan).T_odom_sensor
    np.testing.assert_allclose(T_odom_sensor, revisit.odometry.at(scan.stamp_ns), atol=1e-9)
    assert following(revisit.truth, Frames("map", "velodyne")).at(scan).T_odom_sensor is None
    unmounted = following(revisit.odometry, Frames("odom", "base_link")).at(scan)
    assert (unmounted.T_odom_sensor, "no TF links" in unmounted.problem) == (None, True)
    assert unmounted.odometry
    stamps, rows = revisit.truth.stamps_ns, revisit.truth.rows.copy()
    rows[stamps > scan.stamp_ns] = AT_REST
    robot = following(Trajectory(stamps, rows))
    before, after = (
        robot.at(replace(scan, stamp_ns=scan.stamp_ns + frames * PERIOD_NS)) for frames in (-5, 5)
    )
    assert (before.problem, after.T_odom_sensor is None, "reset" in after.problem) == ("", True, True)


def test_the_status_is_lost_without_a_pose_an_output_or_scans(clock):
    status = Status(clock.monotonic, rests=False)
    for localised, complete, word in [
        (False, True, "searching"),
        (True, False, "searching"),
        (True, True, "localised"),
        (False, True, "lost"),
        (True, False, "lost"),
        (True, True, "localised"),
    ]:
        status.follow(localised, complete)
        assert status.word == word
    clock.now += 2.9
    assert status.word == "localised"
    clock.now += 0.2
    assert status.word == "lost"
    status.restart()
    assert status.word == "searching"


def test_a_node_that_rests_stays_localised_unless_an_output_is_missing(clock):
    status = Status(clock.monotonic, rests=True)
    status.follow(True)
    clock.now += 1000
    assert status.word == "localised"
    status.follow(True, complete=False)
    assert status.word == "lost"


@pytest.mark.parametrize("flat", [False, True])
def test_a_correction_glides_at_the_robot_however_far_odom_is(flat):
    correction, T_odom_robot, before = Correction(flat), planar(1, 5000, -3000), planar(0.3, 10, 20)
    wanted = before @ turned("z", 5, [0.6, 0.3, 0])
    correction.follow(0, before, T_odom_robot)
    for frame in range(1, 40):
        pose = correction.follow(frame * PERIOD_NS, wanted, T_odom_robot) @ T_odom_robot
        assert np.less(separation(pose, before), (0.051, 1.01)).all()
        before = pose
    assert np.less(separation(pose, wanted), (0.001, 0.01)).all()
    assert not correction.leapt
    far = wanted @ planar(0, 10)  # as when the odometry has been reset
    np.testing.assert_allclose(
        correction.follow(40 * PERIOD_NS, far, T_odom_robot) @ T_odom_robot, far, atol=1e-9
    )
    assert correction.leapt


@given(st.floats(-180, 180), st.floats(-19, 19), st.floats(-19, 19), st.floats(-180, 180))
def test_a_planar_correction_keeps_the_position_and_heading_of_a_tilted_robot(yaw, pitch, roll, odom_yaw):
    T_map_robot, T_odom_robot = (
        turned("ZYX", [yaw, pitch, roll], [30, -8, 4]),
        turned("z", odom_yaw, [400, 90, 0]),
    )
    T_map_odom = Correction(flat=True).follow(0, T_map_robot, T_odom_robot)
    np.testing.assert_allclose(T_map_odom[2], [0, 0, 1, 0], atol=1e-12)
    np.testing.assert_allclose((T_map_odom @ T_odom_robot)[:2, 3], [30, -8], atol=1e-9)
    assert abs(np.degrees(yaw_of(turned("z", -yaw) @ T_map_odom @ T_odom_robot))) < 3.3


def watched(seconds, theirs):
    """Return the seconds at which a robot at 1 m/s hands over to a localiser that is so far off."""
    watchdog, handed = Watchdog(0.5, 10), [0]
    watchdog.handed(0)
    for frame in range(1, 10 * seconds):
        if (off := theirs(frame / 10, handed[-1])) is not None:  # its stamps are a little ahead of ours
            watchdog.add_theirs((frame + 1) * PERIOD_NS, to_rows(planar(0, (frame + 1) / 10) @ off).tolist())
        if watchdog.follow(frame * PERIOD_NS, planar(0, frame / 10, 0, 0.3)):
            watchdog.handed(frame * PERIOD_NS)
            handed.append(frame / 10)
    return handed


def test_the_watchdog_corrects_only_what_strays_and_never_streams():
    assert watched(20, lambda now, handed: planar(0.1, 0.3)) == [0]
    assert watched(20, lambda now, handed: planar(0.3) if handed < 5 <= now else np.eye(4)) == [0, 5.1]
    assert watched(20, lambda now, handed: {0.1: np.eye(4), 8: planar(0, 1)}.get(now))[:2] == [0, 8.1]
    assert watched(100, lambda now, handed: None) == [0, 2, 4]
    assert watched(100, lambda now, handed: planar(0, now - handed)) == [0, 2, 6, 14, 30, 62]


def test_lidars_rank_above_filtered_clouds_and_cameras_are_no_lidars(world):
    scans = {name: Drive(world, name).scan(30) for name in SENSORS}
    bare = {name: Scan.from_array(scan.points()[:, :3]) for name, scan in scans.items()}
    assert not any(Appearance.of(scan).objection for scan in (*scans.values(), *bare.values()))
    order = [bare["aeva"], bare["ouster"], scans["avia"], scans["velodyne"], scans["ouster"]]
    ranks = [Appearance.of(scan).rank for scan in order]
    assert ranks == sorted(set(ranks))
    image = depth_image()
    forward = image.records.copy()
    forward["x"], forward["z"] = image.records["z"], image.records["x"]  # as Gazebo's
    for scan in (image, replace(image, records=forward), Scan.from_array(image.points()[:, :3])):
        assert "depth camera" in Appearance.of(scan).objection
    assert (
        "one plane" in Appearance.of(Scan.from_array(bare["velodyne"].points()[:, :3] * [1, 1, 0])).objection
    )


def test_a_pose_of_the_base_becomes_a_prior_of_the_lidar_or_without_a_heading_a_region():
    base, T_base_sensor = planar(1.0, 4, 5), turned("x", 180, [0.5, 0, 1])
    prior = MapPose(0, to_rows(base).tolist(), 1.5, 45).rough(inverse(T_base_sensor))
    np.testing.assert_allclose(prior.pose, base @ T_base_sensor, atol=1e-9)
    assert (prior.metres, prior.degrees, prior.planar) == (2, 45, True)
    region = MapPose(0, to_rows(base).tolist(), 30, 0).rough(inverse(T_base_sensor))
    assert (region.position, region.radius) == ([4, 5], 30)


def test_the_last_pose_is_kept_for_its_own_map_and_node(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    kept, pose = LastPose("/a/recognizer"), turned("zx", [30, 5], [400_000.12, 5e6, 3])
    kept.save("one", pose)
    np.testing.assert_allclose(LastPose("/a/recognizer").load("one").pose, pose, rtol=0, atol=1e-9)
    assert (kept.load("two"), LastPose("/b/recognizer").load("one")) == (None, None)
    for text in (
        "",
        "[]",
        '{"map": "one", "pose": [1, 2]}',
        '{"map": "one", "pose": [0, 0, NaN, 0, 0, 0, 1]}',
    ):
        kept.path.write_text(text)
        with pytest.raises(HetprError, match="holds no pose"):
            kept.load("one")
    kept.save("one", None)
    assert kept.load("one") is None


def test_the_base_covariance_has_the_lever_of_the_mounting():
    yaw_only = Located(turned("z", 90), np.diag([0, 0, 0, 0, 0, 0.01]))
    covariance = yaw_only.moved(turned("z", 0, [2, 0, 0])).covariance  # the base is 2 m along the map's y
    assert covariance[[0, 1, 0], [0, 1, 5]] == pytest.approx([0.04, 0, -0.02])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"publish_tf": True, "mode": "on_demand"}, "publish_tf needs mode continuous"),
        ({"watch": "amcl_pose", "mode": "on_demand"}, "watch needs mode continuous"),
        ({"watch": "amcl_pose", "initialpose": ""}, "needs initialpose"),
        *(({"near": text}, "must be x, y") for text in ("1", "1, x", "1 2 3 4", "nan 2")),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    with pytest.raises(HetprError, match=words):
        Options(**options)


def test_lists_are_taken_in_any_usual_spelling():
    for topic, near in (("/a,/b", "1 -2.5"), ("[/a, /b]", "[1, -2.5]"), ("['/a', \"/b\", /a]", "1,-25e-1")):
        options = Options(topic=topic, near=near)
        assert (options.topics, options.position) == (["/a", "/b"], [1, -2.5])


@pytest.mark.parametrize(
    ("arrivals", "busy", "blamed"),
    [
        ([0, 0.1, 1.3, 1.32, 1.34, 1.36], False, True),
        ([0, 0.1, 1.3, 1.32, 1.34, 1.36], True, False),  # the pause was the node's own
        ([0, 0.1, 1.3, 1.35, 1.4, 1.45], False, False),  # a LiDAR of 20 Hz that was paused
        ([0, 1, 2, 3, 4, 5], False, False),
        ([0, 0.02, 0.04, 0.06, 0.08, 0.1], False, False),
    ],
)
def test_only_a_burst_after_a_pause_is_blamed_on_the_transport(clock, arrivals, busy, blamed):
    watcher = health.Health(print)
    for clock.now in arrivals:
        watcher.worked(1.2 * (busy and clock.now == 1.3))
        watcher.heard(4 << 20)
    assert bool(watcher.problems()) == blamed
