"""The node on a robot, in its own process over real rclpy: frames, hand-over and faults."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import turned
from robot import (
    DIAGNOSTICS,
    LONGEST_DRIVE,
    PERIOD_NS,
    POSE,
    STRING,
    T_BASE_SENSOR,
    TRANSFORM,
    Robot,
    assert_near,
    clouds,
    stroll,
    values_of,
)

from hetpr_ros import Scan, Settings, Trajectory
from hetpr_ros.geometry.transforms import inverse, transform
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import pose_messages, tf_messages
from hetpr_ros.sources.bags.messages import ODOMETRY, POINT_CLOUD, stamp_of
from hetpr_ros.sources.bags.transforms import TF

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from rosgraph_msgs.msg import Clock

from hetpr_ros.ros.outputs import header
from hetpr_ros.ros.player import matrix_of, running_node

POSES = "geometry_msgs/msg/PoseArray"


@pytest.mark.parametrize("source", ["", "/odom", "builtin"])
def test_map_to_odom_puts_the_base_where_it_is_even_after_a_carry(site, world, messages, source):
    with running_node({"map": site.path, "odometry": source, "publish_tf": True}) as player:
        corrections, bases = player.listen("~/map_to_odom", TRANSFORM), player.listen("~/base_pose", POSE)
        broadcast, initial = player.listen("/tf", TF), player.listen("/initialpose", POSE)
        odometry = source if source == "/odom" else "/tf"
        robot = Robot(player, Drive(world, "avia", 1, speed=3), odometry=odometry, frame=30).advertise()
        robot.tracked(15)
        carried_ns, robot.frame = robot.stamp_ns, robot.frame + 150
        robot.tracked(10)
        robot.until(lambda: initial and stamp_of(initial[-1]) > carried_ns)

    within = 0.3, 1.0
    assert len(corrections) >= 20
    for message in corrections:
        stamp_ns = stamp_of(message)
        assert (message.header.frame_id, message.child_frame_id) == ("map", "odom")
        assert_near(matrix_of(message) @ robot.odometry[stamp_ns], robot.truth[stamp_ns], *within)
    ours = [link for message in broadcast for link in message.transforms if link.header.frame_id == "map"]
    assert (stamp_of(ours[0]) - 10**9, ours[0].transform) == (
        stamp_of(corrections[0]),
        corrections[0].transform,
    )
    assert all(message.transform in [link.transform for link in ours] for message in corrections[:-2])
    for message in (*bases, *initial):
        assert_near(matrix_of(message), robot.truth[stamp_of(message)], *within)
    for stamp_ns, message in player.poses.items():
        assert_near(matrix_of(message), robot.truth[stamp_ns] @ T_BASE_SENSOR, *within)


def test_on_demand_hands_over_once_per_request_in_a_namespace(site, world, messages):
    with running_node({"map": site.path, "mode": "on_demand", "use_sim_time": True}, "/robot") as player:
        status = player.listen("~/status", STRING, latched=True)
        player.advertise("/other/points", POINT_CLOUD, matched=False)
        robot = Robot(player, stroll(world), topic="/robot/points").advertise()
        initial = []
        for step in range(4):
            if step == 1:  # a localiser that starts late is sent a fresh pose
                initial = player.listen("/robot/initialpose", POSE)
            assert step != 2 or player.relocalize()
            robot.stamp_ns -= 1000 * PERIOD_NS * (step == 3)  # a bag loops
            since_ns = robot.stamp_ns
            robot.until(lambda: len(player.poses) > step and len(initial) >= step)  # noqa: B023
            for _ in range(10):
                robot.step()
            assert (len(player.poses), len(initial)) == (step + 1, step)
            assert not step or stamp_of(initial[-1]) >= since_ns - 5 * PERIOD_NS
    assert [message.data for message in status] == ["searching", "localised"] * 3


@pytest.mark.parametrize("topics", [["/front", "/rear"], ["/points"]])
def test_two_lidars_of_different_kinds_are_merged_and_the_body_is_cut_out(site, world, messages, topics):
    T_front_rear = turned("zy", [180, 5], [-0.6, 0, 0.1])
    mast = np.random.default_rng(0).uniform([0.3, -0.1, -0.2, 0], [0.5, 0.1, 0.2, 0], (500, 4))

    def front_and_rear(scan):
        front, points = scan.records[scan.records["x"] > 0], scan.points()
        rear = transform(inverse(T_front_rear), np.concatenate([points[points[:, 0] < 0], mast]))
        rear = replace(Scan.from_array(rear, scan.stamp_ns), frame_id="without_times")
        return clouds([replace(scan, records=front)], topics[0]) + clouds([rear], topics[-1])

    body = {f"body.{side}_{axis}": at for side, at in (("min", -0.7), ("max", 0.7)) for axis in "xyz"}
    with running_node({"map": site.path, "topic": topics, **body}) as player:
        robot, aligned = (
            Robot(player, stroll(world), topic=topics[0]),
            player.listen("~/aligned", POINT_CLOUD),
        )
        robot.advertise().clouds_of = front_and_rear
        for topic in topics[1:]:
            player.advertise(topic, POINT_CLOUD)
        mount = Trajectory.from_matrices([0], [T_front_rear])
        player.play(tf_messages(mount, "/tf_static", "velodyne", "without_times"))
        robot.tracked(15)
    for stamp_ns, message in player.poses.items():
        assert_near(matrix_of(message), robot.truth[stamp_ns] @ T_BASE_SENSOR)
    T_sensor_map = inverse(robot.truth[stamp_of(aligned[-1])] @ T_BASE_SENSOR)
    used = transform(T_sensor_map, np.frombuffer(aligned[-1].data, "<f4").reshape(-1, 3))
    assert 0.25 < np.mean(used[:, 0] > 0) < 0.75
    assert np.linalg.norm(used, axis=1).min() > 1


def test_a_paused_bag_is_not_lost(site, world, messages):
    with running_node({"map": site.path, "use_sim_time": True}) as player:
        status, reports = player.listen("~/status", STRING, True), player.listen("/diagnostics", DIAGNOSTICS)
        robot, clock = (
            Robot(player, stroll(world)),
            player.add_node("bag").create_publisher(Clock, "/clock", 1),
        )
        robot.at_each_scan.append(lambda: clock.publish(Clock(clock=header(robot.stamp_ns, "").stamp)))
        robot.advertise().tracked()
        paused = len(reports)
        assert player.wait(lambda: len(reports) > paused + 4, 60)  # one comes each second
        assert (status[-1].data, "no clouds" in reports[-1].status[0].message) == ("localised", False)
        robot.until(lambda: status[-1].data == "lost", scans=False)


def test_the_node_lives_through_and_reports_each_fault(site, tmp_path):
    path, clock = tmp_path / "site.hetpr", [10**12]
    good = replace(Scan.from_array(site.cloud(10, Settings())), frame_id="velodyne")
    shutil.copy(site.path, path)
    with running_node({"map": path, "odometry": "/odom", "rate": 100}) as player:
        reports = player.listen("/diagnostics", DIAGNOSTICS)
        status = player.listen("~/status", STRING, latched=True)

        def reported(words):
            return player.wait(lambda: any(words in r.status[0].message for r in reports[-3:]), 60)

        def send(scan=good, odometry=True):
            clock[0] += PERIOD_NS
            at_rest = Trajectory.from_matrices([clock[0]], [np.eye(4)])
            player.play(pose_messages(at_rest, "/odom", "odom", "velodyne") if odometry else [])
            player.play(clouds([replace(scan, stamp_ns=clock[0])]))

        def located(scan=good, **options):
            first = clock[0]
            for _ in range(LONGEST_DRIVE):
                send(scan, **options)
                if player.wait(lambda: first < next(reversed(player.poses), 0) <= clock[0], 0.2):
                    return True
            return False

        assert player.wait(lambda: reports, 300)
        assert reported("no clouds: waiting for a PointCloud2")
        player.advertise("/points", POINT_CLOUD)
        player.advertise("/odom", ODOMETRY)
        assert located()
        send(replace(good, records=good.records[:0]))
        assert reported("it is empty")
        blind = good.records.copy()
        blind["x"] = np.nan
        send(replace(good, records=blind))
        assert reported("no valid point")
        time_ns, topic, msgtype, data = clouds([good])[0]
        player.play([(time_ns, topic, msgtype, data[:-1000])])
        assert reported("malformed")
        assert located(replace(Scan.from_array(good.points()[:, :3]), frame_id="velodyne"))
        assert reported("the layout changed")
        player.advertise("/points", POINT_CLOUD)
        assert located()
        assert reported("publisher has restarted")
        clock[0] -= 1000 * PERIOD_NS
        assert located()
        assert reported("the clock jumped back")
        clock[0] += 20 * PERIOD_NS
        assert located(odometry=False)
        assert reported("/odom lags the scans, or has stopped")
        send(replace(good, frame_id="camera_init"))
        assert reported("camera_init, a world frame")

        path.write_bytes(b"")  # as `cp` does first
        send()
        assert reported("cannot be opened")
        shutil.copy(site.path, path)
        assert reported("the map file was replaced")
        assert located()
        assert reported("has a publisher that sends nothing")
        assert player.wait(lambda: status[-1].data == "lost", 60)
        values = values_of(reports[-1])
        assert values["field_of_view"].startswith("360 x 3")
        assert values["frames_unusable"] == "3"
        assert values["last_rejection"]
    assert player.process.returncode == 0


def test_rviz_gets_the_map_when_it_asks(site, world, messages):
    with running_node({"map": site.path}) as player:
        maps, places = player.listen("~/map", POINT_CLOUD, True), player.listen("~/places", POSES, True)
        aligned, candidates = player.listen("~/aligned", POINT_CLOUD), player.listen("~/candidates", POSES)
        robot = Robot(player, stroll(world)).advertise()  # the node's own clouds are no rival to the LiDAR's
        robot.until(lambda: maps and places and candidates and aligned and aligned[-1].width)
    surfaces, scan = (np.frombuffer(m[-1].data, "<f4").reshape(-1, 3) for m in (maps, aligned))
    gaps = [np.linalg.norm(surfaces - point, axis=1).min() for point in scan[:: len(scan) // 30]]
    assert np.median(gaps) < 0.3
    assert (len(maps), len(places[0].poses), len(candidates[0].poses) > 0) == (1, len(site), True)
