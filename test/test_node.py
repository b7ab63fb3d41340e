"""The node, in its own process, over real rclpy."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from robot import PERIOD_NS, TRANSFORM, Robot, assert_near, with_odometry

from hetpr_ros import Scan, Settings
from hetpr_ros.localization.localizer import Localizer
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import scan_messages
from hetpr_ros.sources.bags.messages import LIVOX_TYPES, ODOMETRY, POINT_CLOUD, stamp_of

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from hetpr_ros.ros.player import keep_on_this_machine, matrix_of, running_node

CONFIG = Path(__file__).parents[1] / "config"


def play_and_compare(site, drive, method, msgtype):
    """Play a drive until the node has tracked it for a while, and then replay the same scans offline."""
    scans, settled = [], 15
    with running_node({"map": site.path, "odometry": "/odom", "method": method}) as player:
        player.advertise("/odom", ODOMETRY)
        player.advertise("/some/lidar", msgtype)
        while len(player.poses) < 2 * settled:
            scans.append(drive.scan(10 + len(scans)))
            player.play(with_odometry(drive, scans[-1:], topic="/some/lidar", custom_msg=True), speed=10)
            player.wait(lambda: scans[-1].stamp_ns in player.poses, 10 if player.poses else len(scans) / 100)
    assert player.process.returncode == 0
    assert any(values["accepted"] == "1" for values in player.answers.values())
    offline = {e.stamp_ns: e for e in Localizer(site, Settings(method=method)).replay(scans, drive.odometry)}
    for stamp_ns, message in list(player.poses.items())[settled:]:
        expected = offline[stamp_ns]
        assert message.header.frame_id == "map"
        assert_near(matrix_of(message), expected.pose, 0.03, 0.1)
        # The two were found at different scans. In units of the sigmas, so that the smallest count too.
        sigmas = np.sqrt(expected.covariance.diagonal())
        difference = message.pose.covariance.reshape(6, 6) - expected.covariance
        assert np.abs(difference / np.outer(sigmas, sigmas)).max() < 0.35


@pytest.mark.parametrize("method", ["ring_pp", "std"])
def test_point_cloud2_gives_the_offline_poses(site, world, method):
    play_and_compare(site, Drive(world, "velodyne", 2), method, POINT_CLOUD)


def test_custom_msg_gives_the_offline_poses(site, world, messages):
    play_and_compare(site, Drive(world, "avia", 1, reverse=True), "bev_search", LIVOX_TYPES[1])


def test_the_dds_profile_carries_large_best_effort_clouds(site):
    code = """if True:
        import sys
        from robot import *
        from hetpr_ros.ros.player import running_node
        from hetpr_ros.simulation.worlds import town
        scan = Drive(town(120, seed=5), "ouster").scan(30)
        with running_node({"map": sys.argv[1], "odometry": "none"}) as player:
            reports = player.listen("/diagnostics", DIAGNOSTICS)
            player.advertise("/points", POINT_CLOUD, reliable=False)
            for number in range(20):
                player.play(clouds([replace(scan, stamp_ns=scan.stamp_ns + number * PERIOD_NS)]))
                player.pause(0.1)
            player.wait(lambda: reports and int(values_of(reports[-1])["frames_received"]) >= 19, 60)
        print(values_of(reports[-1])["frames_received"])
    """
    environment = os.environ | {"FASTRTPS_DEFAULT_PROFILES_FILE": str(CONFIG / "fastdds.xml")}
    command = [sys.executable, "-c", code, site.path]  # a process reads its profile only once
    received = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment)
    assert int(received.split()[-1]) >= 19


def test_the_dds_profile_opens_no_network_and_fits_a_container():
    profile = ElementTree.parse(CONFIG / "fastdds.xml")
    assert [kind.text for kind in profile.iterfind(".//{*}type")] == ["SHM"]
    assert profile.find(".//{*}useBuiltinTransports") is None
    assert 3 * int(profile.findtext(".//{*}segment_size")) < 64 << 20


def test_tf_gets_through_beside_large_clouds_from_the_same_process(site, world, messages):
    with running_node({"map": site.path, "publish_tf": True}) as player:
        player.together = True
        corrections = player.listen("~/map_to_odom", TRANSFORM)
        robot = Robot(player, Drive(world, "ouster", 1, speed=5), frame=20).advertise()
        robot.until(lambda: len(corrections) >= 30)
        (reader,) = player.add_node("observer").get_subscriptions_info_by_topic("/tf")
    assert reader.qos_profile.reliability.name == "BEST_EFFORT"  # so that no lost message holds up the next
    assert len(corrections) >= 0.8 * sum(stamp_ns >= stamp_of(corrections[0]) for stamp_ns in player.poses)


def test_a_driver_that_restarts_or_is_replaced_is_followed(site):
    scan, stamps = Scan.from_array(site.cloud(10, Settings())[::4]), count(0, PERIOD_NS)
    with running_node({"map": site.path}) as player:
        for topic, reliable in (("/points", True), ("/points", False), ("/other", True)):
            player.advertise(topic, POINT_CLOUD, reliable)
            first = next(stamps)
            for stamp_ns in islice(stamps, 200):
                player.play(scan_messages([replace(scan, stamp_ns=stamp_ns)], topic))
                if player.wait(lambda: max(player.poses, default=0) > first, 0.3):  # noqa: B023
                    break
            assert max(player.poses) > first
            assert_near(matrix_of(player.poses[max(player.poses)]), site.poses[10])


@pytest.mark.parametrize(
    ("parameter", "words"),
    [
        ("method:=ring_pp", "hetpr build-map"),
        ("voxle:=0.3", "unknown setting 'voxle'"),
        ("verification.min_overlap:=7", "verification.min_overlap is 7"),
        ("verification.foreign:=7", "unknown setting 'verification.foreign'"),
        ("publish_tff:=true", "did you mean publish_tf"),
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
    done = hetpr("demo", "-o", tmp_path)
    assert "m from the truth" in done.stdout
    assert "sends nothing" not in done.stderr
    assert json.loads((tmp_path / "report" / "results.json").read_text())["wrong_accepts"] == 0
