"""A simulated robot's messages."""

from dataclasses import replace
from functools import lru_cache
from heapq import merge

import numpy as np
from helpers import turned

from hetpr_ros import Scan, Trajectory
from hetpr_ros.geometry.transforms import inverse, separation
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import pose_messages, scan_messages, tf_messages
from hetpr_ros.sources.bags.messages import ODOMETRY, POINT_CLOUD
from hetpr_ros.sources.bags.transforms import TF

POSE, STRING = "geometry_msgs/msg/PoseWithCovarianceStamped", "std_msgs/msg/String"
TRANSFORM, DIAGNOSTICS = "geometry_msgs/msg/TransformStamped", "diagnostic_msgs/msg/DiagnosticArray"
T_BASE_SENSOR = turned("z", 180, [0.8, -0.4, 1.2])
PERIOD_NS = 10**8
LONGEST_DRIVE = 200  # scans
_STROLLS = {}


def clouds(scans, topic="/points", custom_msg=False):
    """Send each scan when its sweep ends, as drivers do."""
    return [(time + PERIOD_NS, *rest) for time, *rest in scan_messages(scans, topic, custom_msg)]


def during(poses, scans):
    stamps = poses.stamps_ns
    return stamps[
        (stamps >= scans[0].stamp_ns - 3 * PERIOD_NS) & (stamps <= scans[-1].stamp_ns + 3 * PERIOD_NS)
    ]


def with_odometry(drive, scans, **options):
    stamps = during(drive.odometry, scans)
    odometry = Trajectory.from_matrices(stamps, drive.odometry.at(stamps))
    return merge(pose_messages(odometry, "/odom", "odom", scans[0].frame_id), clouds(scans, **options))


def base_odometry(drive, scans):
    stamps = during(drive.odometry, scans)
    return Trajectory.from_matrices(
        stamps, T_BASE_SENSOR @ drive.odometry.at(stamps) @ inverse(T_BASE_SENSOR)
    )


def mounting(drive, base="base_link", topic="/tf_static"):
    mount = Trajectory.from_matrices([drive.truth.stamps_ns[0]], [T_BASE_SENSOR])
    return tf_messages(mount, topic, base, drive.sensor.name)


def kidnapped(drive, before, after):
    """Return scans that go on elsewhere while the clock runs on, and each one's true pose by stamp."""
    scans, truth = [], {}
    for number, frame in enumerate([*before, *after]):
        scan = drive.scan(frame)
        stamp_ns = int(drive.truth.stamps_ns[0]) + (before[0] + number) * PERIOD_NS
        scans.append(replace(scan, stamp_ns=stamp_ns))
        truth[stamp_ns] = drive.truth.at(scan.stamp_ns)
    return scans, truth


class Robot:
    """Drives on for as long as a test waits, with its odometry and mounting on TF."""

    def __init__(self, player, drive, base="base_link", topic="/points", tf="/tf", odometry="", frame=100):
        self.player, self.drive, self.frame = player, drive, frame
        self.base, self.topic, self.tf = base, topic, tf
        self._odometry_topic = odometry or tf
        self.stamp_ns = int(drive.truth.stamps_ns[0])
        self.truth, self.odometry = {}, {}  # of the base, by the stamp of each scan
        self.at_each_scan = []  # what the rest of the robot does
        self._T_odom_sensor = T_BASE_SENSOR

    def advertise(self, mounted=True):
        self.player.advertise(f"{self.tf}_static", TF)
        if mounted:
            self.mount()
        self.player.advertise(self._odometry_topic, TF if self._odometry_topic == self.tf else ODOMETRY)
        self.player.advertise(self.topic, POINT_CLOUD)
        return self

    def mount(self):
        self.player.play(mounting(self.drive, self.base, f"{self.tf}_static"))

    def clouds_of(self, scan):
        return clouds([scan], self.topic)

    def step(self, scans=True):
        scan, odometry = scan_of(self.drive, self.frame), self.drive.odometry
        offsets = np.array([0, PERIOD_NS // 2, PERIOD_NS])
        poses = (
            self._T_odom_sensor @ inverse(odometry.at(scan.stamp_ns)) @ odometry.at(scan.stamp_ns + offsets)
        )
        self._T_odom_sensor, poses = poses[-1], poses @ inverse(T_BASE_SENSOR)
        self.frame, self.stamp_ns = self.frame + 1, self.stamp_ns + PERIOD_NS
        self.truth[self.stamp_ns] = self.drive.truth.at(scan.stamp_ns) @ inverse(T_BASE_SENSOR)
        self.odometry[self.stamp_ns] = poses[0]
        first = len(self.truth) > 1
        path = Trajectory.from_matrices(self.stamp_ns + offsets[first:], poses[first:])
        cloud = self.clouds_of(replace(scan, stamp_ns=self.stamp_ns)) if scans else []
        moves = tf_messages if self._odometry_topic == self.tf else pose_messages
        self.player.play([*moves(path, self._odometry_topic, "odom", self.base), *cloud])
        for work in self.at_each_scan:
            work()
        self.player.pause(0.04)

    def until(self, done, **options):
        """Drive until `done` holds. If it takes long, the machine may be busy, so slow down."""
        for number in range(LONGEST_DRIVE):
            if done():
                return
            self.step(**options)
            self.player.wait(done, number / LONGEST_DRIVE / 2)
        raise AssertionError("the robot has driven on in vain")

    def tracked(self, count=5):
        """Drive until the node has given so many poses for scans that are yet to be sent."""
        since = self.stamp_ns
        self.until(lambda: sum(stamp > since for stamp in self.player.poses) >= count)


def stroll(world):
    """Return a slow drive, the same one each time so that its scans are cast only once."""
    return _STROLLS.setdefault(id(world), Drive(world, "velodyne", 1, speed=1.5))


def depth_image(stamp_ns=0):
    """A RealSense's cloud of a wall: coloured, with z forward."""
    records = np.zeros((48, 64), [(name, "<f4") for name in ("x", "y", "z", "rgb")])
    records["y"], records["x"] = np.mgrid[-1.6:1.6:48j, -2.8:2.8:64j]
    records["z"] = 3
    return Scan(stamp_ns, records, "camera_depth_optical_frame")


def values_of(report):
    return {item.key: item.value for item in report.status[0].values}


@lru_cache(300)
def scan_of(drive, frame):
    return drive.scan(frame)


def assert_near(pose, truth, metres=0.3, degrees=1.0):
    distance, angle = separation(pose, truth)
    assert distance < metres
    assert angle < degrees
