"""A simulated robot's messages."""

from dataclasses import replace
from heapq import merge

from helpers import turned

from hetpr_ros import Trajectory
from hetpr_ros.geometry.transforms import inverse
from hetpr_ros.simulation.recording import pose_messages, scan_messages, tf_messages

POSE, STRING = "geometry_msgs/msg/PoseWithCovarianceStamped", "std_msgs/msg/String"
T_BASE_SENSOR = turned("z", 180, [0.8, -0.4, 1.2])
PERIOD_NS = 10**8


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


def mounting(drive):
    mount = Trajectory.from_matrices([drive.truth.stamps_ns[0]], [T_BASE_SENSOR])
    return tf_messages(mount, "/tf_static", "base_link", drive.sensor.name)


def kidnapped(drive, before, after):
    """Return scans that go on elsewhere while the clock runs on, and each one's true pose by stamp."""
    scans, truth = [], {}
    for number, frame in enumerate([*before, *after]):
        scan = drive.scan(frame)
        stamp_ns = int(drive.truth.stamps_ns[0]) + (before[0] + number) * PERIOD_NS
        scans.append(replace(scan, stamp_ns=stamp_ns))
        truth[stamp_ns] = drive.truth.at(scan.stamp_ns)
    return scans, truth
