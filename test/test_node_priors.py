"""Two rooms that no scan tells apart, and what settles it for the node over real rclpy."""

from pathlib import Path

import numpy as np
import pytest
from robot import POSE, STRING, Robot, assert_near

from hetpr_ros import Trajectory, build_map
from hetpr_ros.geometry.transforms import planar
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.mesh import box
from hetpr_ros.simulation.world import World, straight_route
from hetpr_ros.sources.bags.messages import stamp_of

pytest.importorskip("rclpy", reason="the node needs ROS 2, or the wheels of requirements-ros.txt")
from stand_ins import Amcl, Rviz, navsat_transform

from hetpr_ros.ros.player import matrix_of, running_node

NAV2 = Path(__file__).parents[1] / "config" / "nav2.yaml"
APART = 40.0  # metres from one room to the other
pytestmark = pytest.mark.usefixtures("messages")


def room(x):
    rng = np.random.default_rng(3)
    places = zip(rng.uniform(-1, 13, 12), rng.uniform(2, 4, 12) * np.tile([1, -1], 6), strict=True)
    things = [box([x + dx, y, 0], rng.uniform(0.5, 1.8, 3), rng.uniform(0, 3)) for dx, y in places]
    triangles = np.concatenate([box([x + 6, 0.7, 0], [18, 11, 3]), *things])
    return World(triangles, straight_route(12) + np.array([x, 0, 0]), lane=0.2, kerb=0, sensor_height=1.2)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    drives = [Drive(room(x), "velodyne", number, speed=5) for number, x in enumerate((0, APART))]
    stamps = np.concatenate([drive.truth.stamps_ns for drive in drives])
    poses = Trajectory(stamps, np.concatenate([drive.truth.rows for drive in drives]))
    scans = [scan for drive in drives for scan in drive]
    return build_map(scans, poses, tmp_path_factory.mktemp("twins") / "rooms.hetpr", spacing=1).path


@pytest.fixture(scope="module")
def inside():
    return Drive(room(APART), "velodyne", 2, speed=0.3)


def assert_right(player, robot):
    bases = player.listen("~/base_pose", POSE)
    robot.until(lambda: len(bases) >= 5)
    for message in bases:
        assert_near(matrix_of(message), robot.truth[stamp_of(message)])


def test_a_click_settles_the_room_and_a_wrong_one_is_overruled(twins, inside):
    with running_node({"map": twins}, params_file=NAV2) as player:
        robot, status = (
            Robot(player, inside, "base_footprint", frame=20),
            player.listen("~/status", STRING, True),
        )
        amcl, rviz = Amcl(robot.advertise()), Rviz(player)
        robot.until(lambda: len(player.answers) >= 3)
        assert not player.poses
        assert player.wait(lambda: rviz.listeners == 2, 60)
        rviz.click(robot.truth[robot.stamp_ns] @ planar(0.3, 0.7, -0.6))
        robot.until(lambda: amcl.right and status[-1].data == "localised")
        assert_right(player, robot)

        rviz.click(robot.truth[robot.stamp_ns] @ planar(1.5, 3, 2))
        robot.until(lambda: not amcl.right)  # AMCL believes it, and is put right again
        robot.until(lambda: amcl.right)
        assert_right(player, robot)


def test_near_settles_the_room_and_is_remembered_across_a_restart(twins, inside, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    frame = 20
    for parameters in ({"near": [APART + 3, 2.0], "within": 10}, {}):
        with running_node({"map": twins, "remember": True, **parameters}) as player:
            assert_right(player, robot := Robot(player, inside, frame=frame).advertise())
        frame = robot.frame


def test_rough_positions_from_gnss_settle_the_room(twins, inside):
    with running_node({"map": twins, "prior_topic": "odometry/gps"}) as player:
        robot = Robot(player, inside, frame=20).advertise()
        navsat_transform(robot, error=[4.0, -3.0])
        assert_right(player, robot)
