"""The rest of a robot, as real ROS nodes that do what each program's source does with our topics."""

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from robot import depth_image
from sensor_msgs.msg import PointCloud2

from hetpr_ros.geometry.transforms import inverse, planar, separation, transform
from hetpr_ros.ros.located import Located
from hetpr_ros.ros.outputs import LATCHED, cloud_message, header, pose_message, poses
from hetpr_ros.ros.player import matrix_of
from hetpr_ros.simulation.recording import scan_messages
from hetpr_ros.sources.bags.messages import stamp_of


def flat(pose):
    return planar(np.arctan2(pose[1, 0], pose[0, 0]), *pose[:2, 3])


class Amcl:
    """nav2_amcl 1.5 without its particles: it follows the odometry from the last pose that it was given."""

    def __init__(self, robot, namespace=""):
        self.robot, self.taken, self.refused = robot, [], []
        self.T_map_odom = self._published = None
        node = robot.player.add_node("amcl", namespace)
        node.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_initial_pose, 10)
        self._poses = node.create_publisher(PoseWithCovarianceStamped, "amcl_pose", LATCHED)
        robot.at_each_scan.append(self._on_scan)

    @property
    def right(self):
        if self.T_map_odom is None:
            return False
        metres, degrees = separation(self._pose(), flat(self.robot.truth[self.robot.stamp_ns]))
        return metres < 0.4 and degrees < 2

    def _pose(self):
        return self.T_map_odom @ flat(self.robot.odometry[self.robot.stamp_ns])

    def _on_initial_pose(self, message):
        q, covariance = message.pose.pose.orientation, message.pose.covariance
        valid = ((covariance >= 0) & (covariance <= 1e9)).all()  # as validate_messages.hpp
        valid &= abs(q.x**2 + q.y**2 + q.z**2 + q.w**2 - 1) < 1e-4 and message.header.frame_id == "map"
        (self.taken if valid else self.refused).append(message)
        if valid:
            then = self.robot.odometry.get(stamp_of(message), self.robot.odometry[self.robot.stamp_ns])
            self.T_map_odom, self._published = flat(matrix_of(message)) @ inverse(flat(then)), None

    def _on_scan(self):
        """It publishes after a new initial pose, and then for each update_min_d of travel."""
        odometry = self.robot.odometry[self.robot.stamp_ns]
        if self.T_map_odom is not None and (
            self._published is None or separation(self._published, odometry)[0] > 0.25
        ):
            self._published, at = odometry, header(self.robot.stamp_ns, "map")
            self._poses.publish(pose_message(at, Located(self._pose(), np.diag([0.01, 0.01, 0, 0, 0, 0.01]))))


def recorder(player):
    """`ros2 bag record -a`. Return what it hears on /initialpose."""
    heard = []
    node = player.add_node("rosbag2_recorder")
    node.create_subscription(PoseWithCovarianceStamped, "initialpose", heard.append, 10)
    return heard


def costmap(robot):
    """Nav2's voxel layer: latched, in the odometry's frame, and only while somebody subscribes."""
    node = robot.player.add_node("local_costmap", "/local_costmap")
    publisher = node.create_publisher(PointCloud2, "clearing_endpoints", LATCHED)
    ends = np.random.default_rng(0).normal(0, 2, (2000, 3))

    def clear():
        if publisher.get_subscription_count():
            points = transform(robot.odometry[robot.stamp_ns], ends)
            publisher.publish(cloud_message(header(robot.stamp_ns, "odom"), points))

    robot.at_each_scan.append(clear)
    return publisher


def depth_camera(robot):
    node = robot.player.add_node("camera", "/camera")
    publisher = node.create_publisher(PointCloud2, "depth/color/points", qos_profile_sensor_data)
    robot.at_each_scan.append(
        lambda: publisher.publish(next(scan_messages([depth_image(robot.stamp_ns)], ""))[3])
    )
    return publisher


class Rviz:
    def __init__(self, player):
        self._publisher = player.add_node("rviz").create_publisher(
            PoseWithCovarianceStamped, "initialpose", 5
        )

    @property
    def listeners(self):
        return self._publisher.get_subscription_count()

    def click(self, pose, frame="map"):
        """The tool "2D Pose Estimate": on the ground, with its default variances."""
        spread = np.diag([0.25, 0.25, 0, 0, 0, (np.pi / 12) ** 2])
        self._publisher.publish(pose_message(header(0, frame), Located(flat(pose), spread)))


def navsat_transform(robot, error):
    """robot_localization's: a position and its variance, with no heading."""
    publisher = robot.player.add_node("navsat_transform").create_publisher(Odometry, "odometry/gps", 10)

    def fix():
        message = Odometry(header=header(robot.stamp_ns, "map"))
        (message.pose.pose,) = poses(planar(0, *robot.truth[robot.stamp_ns][:2, 3] + error)[None])
        message.pose.covariance[[0, 7, 14]] = 4.0
        publisher.publish(message)

    robot.at_each_scan.append(fix)
