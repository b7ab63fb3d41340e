"""The node with its Nav2 set-ups, in its own process over real rclpy, among stand-ins for the others."""

from pathlib import Path

import numpy as np
import pytest
from helpers import turned
from robot import DIAGNOSTICS, PERIOD_NS, POSE, STRING, TRANSFORM, Robot, assert_near, stroll, values_of

from hetpr_ros import Trajectory, build_map
from hetpr_ros.geometry.transforms import planar
from hetpr_ros.sources.bags.messages import POINT_CLOUD, stamp_of
from hetpr_ros.sources.bags.transforms import TF

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from stand_ins import Amcl, costmap, depth_camera, flat, recorder

from hetpr_ros.ros.player import matrix_of, running_node

CONFIG = Path(__file__).parents[1] / "config"
pytestmark = pytest.mark.usefixtures("messages")


def test_amcl_is_kept_right_though_all_the_others_start_first(site, world):
    with running_node({"map": site.path}, params_file=CONFIG / "nav2.yaml") as player:
        robot, recorded = Robot(player, stroll(world), "base_footprint"), recorder(player)
        reports = player.listen("/diagnostics", DIAGNOSTICS)
        others = costmap(robot), depth_camera(robot)
        player.advertise("/tf", TF)
        player.advertise("/tf_static", TF)
        robot.mount()
        said = ("clearing_endpoints (the clouds are in odom", "points (it looks like a depth camera's")
        robot.until(lambda: reports and all(s in reports[-1].status[0].message for s in said), scans=False)
        player.advertise("/points", POINT_CLOUD)
        robot.until(lambda: recorded)

        amcl = Amcl(robot)
        robot.until(lambda: amcl.right)
        robot.tracked(30)
        late = recorder(player)
        robot.tracked(10)
        assert (len(amcl.taken), late) == (1, [])  # nothing resets it while it is right
        assert values_of(reports[-1])["topic"] == "/points"
        assert [publisher.get_subscription_count() for publisher in others] == [0, 0]

        amcl.T_map_odom = planar(0, 1.0) @ amcl.T_map_odom  # it strays
        robot.until(lambda: amcl.right)
        robot.frame += 250  # a carry
        robot.step()
        assert not amcl.right
        robot.until(lambda: amcl.right)
        taken, robot.frame = len(amcl.taken), 100  # a bag loops
        robot.stamp_ns -= 1000 * PERIOD_NS
        robot.until(lambda: len(amcl.taken) > taken and amcl.right)
    assert not amcl.refused
    for message in amcl.taken:
        assert_near(matrix_of(message), robot.truth[stamp_of(message)])


def test_amcl_that_starts_first_in_a_namespace_follows_a_change_of_map(site, mapping, world, tmp_path):
    shift = turned("z", 40, [100, -50, 0])
    poses = Trajectory.from_matrices(
        mapping.truth.stamps_ns, shift @ mapping.truth.at(mapping.truth.stamps_ns)
    )
    other = build_map(map(mapping.scan, range(0, len(mapping), 3)), poses, tmp_path / "other.hetpr")
    with running_node({"map": site.path, "wheel_base": 2.7}, "/robot", CONFIG / "nav2.yaml") as player:
        robot = Robot(player, stroll(world), "base_footprint", "/robot/points", "/robot/tf")
        amcl, status = Amcl(robot, "/robot"), player.listen("~/status", STRING, latched=True)
        reports = player.listen("/diagnostics", DIAGNOSTICS)
        robot.advertise(mounted=False).tracked()
        robot.until(lambda: reports and "no TF links base_footprint" in reports[-1].status[0].message)
        assert {message.data for message in status} == {"searching"}  # it has a pose, but AMCL has none
        robot.mount()
        robot.until(lambda: amcl.right and status[-1].data == "localised")

        def change(name, value):
            request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
            return player.call("set_parameters", SetParameters, request).results[0]

        assert "no map at" in change("map", str(tmp_path / "absent.hetpr")).reason
        assert not change("rate", 2.0).successful
        robot.tracked()
        assert change("map", str(other.path)).successful
        changed_ns = robot.stamp_ns
        robot.until(lambda: stamp_of(amcl.taken[-1]) > changed_ns)
    assert_near(matrix_of(amcl.taken[-1]), shift @ robot.truth[stamp_of(amcl.taken[-1])])


def test_without_amcl_map_to_odom_is_planar_and_outlasts_a_pause(site, world):
    parameters = {"map": site.path, "transform_tolerance": 0.4}
    with running_node(parameters, "/robot", CONFIG / "nav2_without_amcl.yaml") as player:
        robot = Robot(player, stroll(world), topic="/robot/points", tf="/robot/tf")
        status, corrections = (
            player.listen("~/status", STRING, True),
            player.listen("~/map_to_odom", TRANSFORM),
        )
        heard, initial = player.listen("/robot/tf", TF), player.listen("/robot/initialpose", POSE)
        robot.advertise(mounted=False).tracked()
        assert {message.data for message in status} == {"searching"}
        robot.mount()
        robot.until(lambda: len(corrections) >= 20)
        assert player.wait(lambda: status[-1].data == "lost", 60)
    assert not initial
    for message in corrections:
        T_map_odom, stamp_ns = matrix_of(message), stamp_of(message)
        np.testing.assert_allclose(T_map_odom[2], [0, 0, 1, 0], atol=1e-12)
        assert_near(flat(T_map_odom @ robot.odometry[stamp_ns]), flat(robot.truth[stamp_ns]))
    ours = [link for message in heard for link in message.transforms if link.header.frame_id == "map"]
    stamps = np.array([stamp_of(link) for link in ours])
    assert (np.diff(stamps) > 0).all()
    assert ours[-1].transform == corrections[-1].transform
    assert 1e9 < stamps[-1] - stamp_of(corrections[-1]) <= 3.4e9  # it was renewed until the node was lost
