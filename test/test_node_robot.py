"""The node on a robot, in its own process over real rclpy: frames, hand-over and faults."""

import shutil
from dataclasses import replace
from heapq import merge

import numpy as np
import pytest
from robot import (
    PERIOD_NS,
    POSE,
    STRING,
    T_BASE_SENSOR,
    base_odometry,
    clouds,
    kidnapped,
    mounting,
    with_odometry,
)

from hetpr_ros import Scan
from hetpr_ros.geometry.transforms import inverse, separation
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import pose_messages, tf_messages
from hetpr_ros.sources.bags.messages import ODOMETRY, POINT_CLOUD, stamp_of
from hetpr_ros.sources.bags.transforms import TF

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from hetpr_ros.ros.player import matrix_of, running_node

TRANSFORM, POSES = "geometry_msgs/msg/TransformStamped", "geometry_msgs/msg/PoseArray"


def assert_near(pose, truth, metres=0.3, degrees=1.0):
    distance, angle = separation(pose, truth)
    assert distance < metres
    assert angle < degrees


@pytest.mark.parametrize("source", ["", "/odom"])
def test_map_to_odom_puts_the_base_where_it_is(site, world, messages, source):
    drive = Drive(world, "avia", 1)
    scans = [drive.scan(frame) for frame in range(40, 85)]
    odometry = base_odometry(drive, scans)
    with running_node({"map": site.path, "odometry": source, "publish_tf": True}) as player:
        player.advertise("/tf_static", TF)
        player.play(mounting(drive))
        player.advertise(source or "/tf", ODOMETRY if source else TF)
        corrections, bases = player.listen("~/map_to_odom", TRANSFORM), player.listen("~/base_pose", POSE)
        broadcast, initial = player.listen("/tf", TF), player.listen("/initialpose", POSE)
        player.advertise("/points", POINT_CLOUD)
        moves = (pose_messages if source else tf_messages)(odometry, source or "/tf", "odom", "base_link")
        player.play(merge(moves, clouds(scans)))
        assert player.wait(lambda: scans[-1].stamp_ns in player.answers, 30)
        player.pause(0.3)

    def true_base(message):
        return drive.truth.at(stamp_of(message)) @ inverse(T_BASE_SENSOR)

    assert len(corrections) >= 2
    for message in corrections:
        assert (message.header.frame_id, message.child_frame_id) == ("map", "odom")
        assert_near(matrix_of(message) @ odometry.at(stamp_of(message)), true_base(message))
    ours = [link for message in broadcast for link in message.transforms if link.header.frame_id == "map"]
    assert [(stamp_of(m) - 10**9, m.transform) for m in ours] == [
        (stamp_of(m), m.transform) for m in corrections
    ]
    assert len(bases) >= 2
    assert initial == bases[:1]
    for message in bases:
        assert_near(matrix_of(message), true_base(message))


@pytest.mark.parametrize("source", ["/odom", "builtin"])
def test_a_kidnapped_robot_is_never_told_a_wrong_pose(site, world, source):
    drive = Drive(world, "avia", 2)
    scans, truth = kidnapped(drive, range(10, 40), range(75, 105))
    with running_node({"map": site.path, "odometry": source, "rate": 10}) as player:
        corrections = player.listen("~/map_to_odom", TRANSFORM)
        player.advertise("/points", POINT_CLOUD)
        player.advertise("/odom", ODOMETRY, matched=source == "/odom")
        player.play(with_odometry(drive, scans), speed=0.7)
        player.wait(lambda: scans[-1].stamp_ns in player.answers, 30)
        player.pause(0.3)
    assert min(player.poses) < scans[30].stamp_ns < max(player.poses)  # 30 frames are 30 m
    for stamp_ns, message in player.poses.items():
        assert_near(matrix_of(message), truth[stamp_ns], 1.0, 3.0)
    assert bool(corrections) == (source == "/odom")
    for message in corrections:
        assert_near(
            matrix_of(message) @ drive.odometry.at(stamp_of(message)), truth[stamp_of(message)], 1.5, 4.0
        )


def test_on_demand_hands_over_once_per_request_in_a_namespace(site, revisit):
    scans = [revisit.scan(frame) for frame in range(30, 90)]
    parameters = {"map": site.path, "mode": "on_demand", "base_frame": "velodyne", "use_sim_time": True}
    with running_node(parameters, "/robot") as player:
        status = player.listen("~/status", STRING, latched=True)
        player.advertise("/other/points", POINT_CLOUD, matched=False)
        player.advertise("/robot/points", POINT_CLOUD)
        initial = []
        for step in range(3):
            if step == 1:  # a localiser that starts late is sent a fresh pose
                initial = player.listen("/robot/initialpose", POSE)
                player.pause(1.0)
            assert step < 2 or player.relocalize()
            part = scans[20 * step : 20 * step + 20]
            player.play(clouds(part, "/robot/points"))
            assert player.wait(lambda: len(player.poses) > step, 10)  # noqa: B023
            player.pause(1.5)
            assert (len(player.poses), len(initial)) == (step + 1, step)
            assert all(stamp_of(message) >= part[0].stamp_ns for message in initial[step - 1 :])
    assert [message.data for message in status] == ["searching", "localised"] * 2


def test_the_node_lives_through_and_reports_each_fault(site, revisit, tmp_path):
    path, good, clock = tmp_path / "site.hetpr", revisit.scan(50), [revisit.scan(50).stamp_ns]
    shutil.copy(site.path, path)
    with running_node({"map": path, "odometry": "/odom", "rate": 100}) as player:
        reports = player.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
        status = player.listen("~/status", STRING, latched=True)

        def reported(words):
            return player.wait(lambda: reports and words in reports[-1].status[0].message, 15)

        def send(scan=good, step=PERIOD_NS, odometry=True):
            clock[0] += step
            scans = [replace(scan, stamp_ns=clock[0])]
            player.play(with_odometry(revisit, scans) if odometry else clouds(scans), speed=10)

        def located(scan=good, **options):
            send(scan, **options)
            return player.wait(lambda: clock[0] in player.poses, 15)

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
        assert located(replace(Scan.from_array(good.points()), frame_id="velodyne"))
        assert reported("the layout changed")
        player.advertise("/points", POINT_CLOUD)
        assert located()
        assert reported("publisher has restarted")
        assert located(step=-30 * PERIOD_NS)
        assert reported("the clock jumped back")
        assert located(step=20 * PERIOD_NS, odometry=False)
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
        assert player.wait(lambda: status[-1].data == "lost", 5)
        values = {item.key: item.value for item in reports[-1].status[0].values}
        assert values["field_of_view"] == "360 x 30 degrees"
        assert values["frames_unusable"] == "2"
        assert values["last_rejection"].startswith("no match")
    assert player.process.returncode == 0


def test_rviz_gets_the_map_when_it_asks(site, revisit):
    with running_node({"map": site.path}) as player:
        maps, places = player.listen("~/map", POINT_CLOUD, True), player.listen("~/places", POSES, True)
        aligned, candidates = player.listen("~/aligned", POINT_CLOUD), player.listen("~/candidates", POSES)
        player.advertise("/points", POINT_CLOUD)  # its own clouds are no rival to this one
        player.play(clouds([revisit.scan(50)]))
        assert player.wait(lambda: maps and places and aligned and candidates, 30)
    surfaces, scan = (np.frombuffer(m[0].data, "<f4").reshape(-1, 3) for m in (maps, aligned))
    gaps = [np.linalg.norm(surfaces - point, axis=1).min() for point in scan[::500]]
    assert np.median(gaps) < 0.3
    assert (len(maps), len(places[0].poses), len(candidates[0].poses) > 0) == (1, len(site), True)
