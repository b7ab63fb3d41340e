"""The node, in its own process, over real rclpy."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import window
from robot import with_odometry

from hetpr_ros import Recognizer, Scan, Settings
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import scan_messages
from hetpr_ros.sources.bags.messages import LIVOX_TYPES, ODOMETRY, POINT_CLOUD

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from hetpr_ros.ros.player import keep_on_this_machine, loopback_profile, matrix_of, running_node

FRAMES = range(20, 60)
CONFIG = Path(__file__).parents[1] / "config"


def play_and_compare(site, drive, method, msgtype):
    scans = [drive.scan(frame) for frame in FRAMES]
    with running_node({"map": site.path, "odometry": "/odom", "method": method}) as player:
        player.advertise("/some/lidar", msgtype)
        player.advertise("/odom", ODOMETRY)
        player.play(with_odometry(drive, scans, topic="/some/lidar", custom_msg=True))
        assert player.wait(lambda: scans[-1].stamp_ns in player.answers, 30)
        player.pause(0.3)

    assert player.process.returncode == 0
    assert player.answers[scans[-1].stamp_ns]["frames_received"] == str(len(scans))
    assert len(player.poses) >= 2
    offline = Recognizer(site, Settings(method=method))
    frame_at = {scan.stamp_ns: frame for frame, scan in zip(FRAMES, scans, strict=True)}
    for stamp, values in player.answers.items():
        expected = offline.recognize(window(drive, frame_at[stamp], method), drive.odometry)
        assert (values["reason"], values["place"]) == (expected.reason, str(expected.place))
        assert (stamp in player.poses) == expected.accepted
        if expected.accepted:
            message = player.poses[stamp]
            assert message.header.frame_id == "map"
            # Freshly compiled kernels and cached ones differ in their last bits, which can move a voxel.
            np.testing.assert_allclose(matrix_of(message), expected.pose, atol=0.01)
            np.testing.assert_allclose(message.pose.covariance, expected.covariance.ravel(), atol=1e-3)


@pytest.mark.parametrize("method", ["ring_pp", "std"])
def test_point_cloud2_gives_the_offline_poses(site, world, method):
    play_and_compare(site, Drive(world, "velodyne", 2), method, POINT_CLOUD)


def test_custom_msg_gives_the_offline_poses(site, world, messages):
    play_and_compare(site, Drive(world, "avia", 1, reverse=True), "bev_search", LIVOX_TYPES[1])


def test_the_dds_profile_carries_large_best_effort_clouds(site, tmp_path):
    code = """if True:
        import sys
        from robot import *
        from hetpr_ros.ros.player import running_node
        from hetpr_ros.simulation.drive import Drive
        from hetpr_ros.simulation.worlds import town
        scan = Drive(town(120, seed=5), "ouster").scan(30)
        scans = [replace(scan, stamp_ns=scan.stamp_ns + i * PERIOD_NS) for i in range(20)]
        with running_node({"map": sys.argv[1], "odometry": "none"}) as player:
            player.advertise("/points", "sensor_msgs/msg/PointCloud2", reliable=False)
            player.play(clouds(scans))
            player.wait(lambda: scans[-1].stamp_ns in player.answers, 5)
        print(list(player.answers.values())[-1]["frames_received"])
    """
    environment = os.environ | loopback_profile(CONFIG / "fastdds.xml", tmp_path / "fastdds.xml")
    command = [sys.executable, "-c", code, site.path]  # a process reads its profile only once
    received = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment)
    assert int(received.split()[-1]) >= 19


def test_a_driver_that_restarts_as_best_effort_is_followed(site):
    scan = Scan.from_array(site.cloud(10, Settings())[::4])

    def answered(player, stamp_ns):
        for _ in range(60):
            player.play(scan_messages([replace(scan, stamp_ns=stamp_ns)], "/points"))
            if player.wait(lambda: stamp_ns in player.answers, 0.5):
                return player.answers[stamp_ns]["place"]
        return None

    with running_node({"map": site.path, "topic": "/points"}) as player:
        for stamp_ns, reliable in ((1, True), (2, False)):
            player.advertise("/points", POINT_CLOUD, reliable)
            assert answered(player, stamp_ns) == "10"


@pytest.mark.parametrize(
    ("parameter", "words"),
    [
        ("method:=ring_pp", "hetpr build-map"),
        ("voxle:=0.3", "unknown setting 'voxle'"),
        ("verification.min_overlap:=7", "verification.min_overlap is 7"),
        ("mode:=once", "one of continuous, on_demand"),
    ],
)
def test_a_bad_start_ends_in_one_line(parameter, words, tmp_path, monkeypatch):
    keep_on_this_machine()
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    command = [sys.executable, "-m", "hetpr_ros.ros", "--ros-args", "-p", parameter]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert done.returncode == 1
    assert words in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_the_demo_runs_the_node(hetpr, tmp_path):
    output = hetpr("demo", "-o", tmp_path).stdout
    assert "m from the truth" in output
    assert json.loads((tmp_path / "report" / "results.json").read_text())["wrong_accepts"] == 0
