"""Our values as ROS messages."""

import array
from collections.abc import Mapping

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import (
    Point,
    Pose,
    PoseWithCovarianceStamped,
    Quaternion,
    Transform,
    TransformStamped,
    Vector3,
)
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from ..geometry.trajectory import to_rows
from ..support.kernels import Array
from .located import Located

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def header(stamp_ns: int, frame: str) -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)


def poses(matrices: Array) -> list[Pose]:
    return [
        Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))
        for x, y, z, qx, qy, qz, qw in (to_rows(matrices).tolist() if len(matrices) else [])
    ]


def pose_message(at: Header, located: Located) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=at)
    (message.pose.pose,) = poses(located.pose[None])
    message.pose.covariance[:] = located.covariance.ravel()
    return message


def transform_message(at: Header, odom_frame: str, T_map_odom: Array) -> TransformStamped:
    (pose,) = poses(T_map_odom[None])
    translation = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
    transform = Transform(translation=translation, rotation=pose.orientation)
    return TransformStamped(header=at, child_frame_id=odom_frame, transform=transform)


def cloud_message(at: Header, points: Array) -> PointCloud2:
    fields = [PointField(name=name, offset=4 * i, datatype=7, count=1) for i, name in enumerate("xyz")]
    message = PointCloud2(header=at, height=1, width=len(points), fields=fields, is_dense=True)
    message.point_step, message.row_step = 12, 12 * len(points)
    message.data = array.array("B", np.asarray(points[:, :3], "<f4").tobytes())  # Humble is slow with bytes
    return message


def status_message(
    at: Header, name: str, level: bytes, text: str, values: Mapping[str, object]
) -> DiagnosticArray:
    pairs = [KeyValue(key=key, value="" if value is None else str(value)) for key, value in values.items()]
    return DiagnosticArray(
        header=at, status=[DiagnosticStatus(level=level, name=name, message=text, values=pairs)]
    )
