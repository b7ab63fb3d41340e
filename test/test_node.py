"""The node, in its own process, over real rclpy."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from heapq import merge
from pathlib import Path

import numpy as np
import pytest
from helpers import window
from message_packages import build_livox_messages

from hetpr_ros import Recognizer, Scan, Settings
from hetpr_ros.clouds.trajectory import to_rows
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import pose_messages, scan_messages, write_bag
from hetpr_ros.sources.messages import POINT_CLOUD

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from hetpr_ros.ros.player import keep_on_this_machine, running_node

FRAMES = range(20, 60)


def play_and_compare(site, drive, method, folder, setup=None):
    scans = [drive.scan(frame) for frame in FRAMES]
    odometry = pose_messages(drive.odometry, "/odom", "odom", drive.sensor.name)
    during = (message for message in odometry if abs(message[0] - scans[20].stamp_ns) < 2.5e9)
    write_bag(folder / "bag", merge(during, scan_messages(scans, "/some/lidar")))
    offline = Recognizer(site, Settings(method=method))
    command = [
        sys.executable,
        Path(__file__).with_name("play_bag.py"),
        site.path,
        folder / "bag",
        folder / "out",
        method,
    ]
    sourced = ["bash", "-c", 'source "$0" && exec "$@"', setup] if setup else []
    subprocess.run([*sourced, *command], check=True, timeout=400)

    live = json.loads((folder / "out").read_text())
    assert live["exit"] == 0
    assert live["answers"][str(scans[-1].stamp_ns)]["frames_received"] == str(len(scans))
    assert len(live["poses"]) >= 2
    frame_at = {str(scan.stamp_ns): frame for frame, scan in zip(FRAMES, scans, strict=True)}
    for stamp, values in live["answers"].items():
        expected = offline.recognize(window(drive, frame_at[stamp], method), drive.odometry)
        assert (values["reason"], values["place"]) == (expected.reason, str(expected.place))
        assert (stamp in live["poses"]) == expected.accepted
        if expected.accepted:
            frame, row, covariance = live["poses"][stamp]
            assert frame == "map"
            # Freshly compiled kernels and cached ones differ in their last bits, which can move a voxel.
            np.testing.assert_allclose(row, to_rows(expected.pose), atol=0.01)
            np.testing.assert_allclose(covariance, expected.covariance.ravel(), atol=1e-3)


@pytest.mark.parametrize("method", ["ring_pp", "std"])
def test_point_cloud2_gives_the_offline_poses(site, world, method, tmp_path):
    play_and_compare(site, Drive(world, "velodyne", 2), method, tmp_path)


def test_custom_msg_gives_the_offline_poses(site, world, tmp_path):
    pytest.importorskip("colcon_core", reason="building Livox's messages needs colcon")
    if not shutil.which("cmake"):
        pytest.skip("building Livox's messages needs CMake and a C++ compiler")
    setup = build_livox_messages(tmp_path / "workspace")
    play_and_compare(site, Drive(world, "avia", 1, reverse=True), "bev_search", tmp_path, setup)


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
